_base_ = "_base_/kfsod_r50.py"

benchmark = dict(type="COCOBenchmark", data_root="data/coco", shots=10, seed=0)
test_evaluator = dict(type="FewShotCOCOMetric")

recipe_batch_size = 8
train_cfg = dict(max_iters=120000)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=1000),
    dict(type="MultiStepLR", by_epoch=False, milestones=[112000]),
]

finetune = dict(
    model=dict(frozen=["backbone"]),
    train_dataloader=dict(dataset=dict(source="shots", classes="novel", min_example_size=0)),
    recipe_batch_size=4,
    optim_wrapper=dict(optimizer=dict(lr=0.001)),
    custom_hooks=[],
    by_shots=[
        dict(
            shots=shots,
            train_cfg=dict(max_iters=iterations),
            train_dataloader=dict(dataset=dict(shots=min(10, shots - 1))),
            param_scheduler=[
                dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=warm_up),
                dict(type="MultiStepLR", by_epoch=False, milestones=drops),
            ],
        )
        for shots, iterations, warm_up, drops in [
            (10, 3000, 200, [2000]),
            (30, 6000, 400, [3000, 5000]),
        ]
    ],
)
