# The general model: windows of VOC, COCO, 25 varied sets and drawn scenes, as a search sees them.
_base_ = "_base_/kfsod_vit.py"

benchmark = dict(
    type="CustomBenchmark",
    data_root="data/windows",
    train="*.json",
    test="voc.json",
    shots=5,
    seed=0,
)
test_evaluator = dict(type="FewShotCOCOMetric")

model = dict(
    backbone=dict(detail=7),
    neck=dict(detail=True),
    rpn_head=dict(extended=True),
    roi_head=dict(polisher=dict(type="BoxPolisher")),
    train_cfg=dict(rpn_proposal=dict(nms_pre=160, max_per_img=24)),
    test_cfg=dict(rpn=dict(classes=10, nms_pre=256, max_per_img=32), rcnn=dict(max_per_img=300)),
)

load = dict(type="LoadTokens", cache=dict(max_gb=40))
train_dataloader = dict(
    dataset=dict(
        ways=[1, 2, 4, 8, 12, 20],
        shots=[1, 1, 2, 3, 5, 10],
        stranger_share=0.3,
        pipeline=[load],
        support_pipeline=[load, dict(type="CropTokens")],
    )
)
train_cfg = dict(max_iters=16000)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
custom_hooks = [dict(type="WhiteningHook"), dict(type="SetMetricHook", refit=_base_.tuning.refit)]
