_base_ = "kfsod_r50.py"

benchmark = dict(type="VOCBenchmark", data_root="data/VOCdevkit", shots=5, seed=0)
test_evaluator = dict(type="FewShotVOCMetric")

recipe_batch_size = 16
train_cfg = dict(max_iters=18000)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[16000]),
]

finetune = dict(
    model=dict(
        frozen=[
            "backbone",
            "neck",
            "rpn_head",
            "roi_head.bbox_roi_extractor",
            "roi_head.shared_head",
        ]
    ),
    train_dataloader=dict(dataset=dict(source="shots", classes="all", min_example_size=0)),
    recipe_batch_size=8,
    optim_wrapper=dict(optimizer=dict(lr=0.001), paramwise_cfg=None),
    param_scheduler=[],
    custom_hooks=[],
    by_shots=[
        dict(
            shots=shots,
            train_cfg=dict(max_iters=iterations),
            train_dataloader=dict(dataset=dict(shots=max(1, shots - 1))),
        )
        for shots, iterations in [(1, 300), (2, 600), (3, 900), (5, 1200), (10, 1500)]
    ],
)
