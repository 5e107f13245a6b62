_base_ = "_base_/kfsod_r50.py"

benchmark = dict(type="FSODBenchmark", data_root="data/fsod", protocol="full-way", shots=5, seed=0)
test_evaluator = dict(type="FSODMetric")
model = dict(
    # Both of this data set's protocols run NMS across the classes.
    test_cfg=dict(rpn=dict(max_per_img=300), rcnn=dict(nms=dict(class_agnostic=True))),
)
train_dataloader = dict(dataset=dict(shots=5))

recipe_batch_size = 8
train_cfg = dict(max_iters=60000)
optim_wrapper = dict(optimizer=dict(lr=0.002))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[56000]),
]
