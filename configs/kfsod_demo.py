# The paper's model on ResNet-18, small enough to train on the bundled photos in minutes.
_base_ = "_base_/kfsod_r50.py"

benchmark = dict(type="SampleBenchmark", novel=["puffin", "stingray"], shots=10, seed=0)
test_evaluator = dict(type="FewShotCOCOMetric")

resnet = dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k"))
model = dict(
    autocast=True,
    backbone=resnet,
    neck=dict(in_channels=(128, 256)),
    # The fish are small, so both stages read the high-resolution map.
    rpn_head=dict(
        levels=[0],
        in_channels=256,
        feat_channels=64,
        anchor_generator=dict(scales=[2.5, 5, 10, 20], strides=[8]),
        loss_bbox=dict(loss_weight=5),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=7, sampling_ratio=1),
            out_channels=256,
            levels=[0],
            featmap_strides=[8],
            kernel_block=dict(in_channels=256, mode="centred", sketch_ratio=2),
        ),
        shared_head=None,
        bbox_head=dict(in_channels=256, descriptor_channels=256, loss_bbox=dict(loss_weight=0.5)),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.55)),
        rpn_proposal=dict(nms_pre=500, max_per_img=150),
        rcnn=dict(sampler=dict(num=32)),
    ),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=100), rcnn=dict(nms=dict(iou_threshold=0.4))),
)

load, resize = dict(type="LoadImage"), dict(type="Resize", scale=(512, 512), keep_ratio=True)
support_pipeline = [load, dict(type="CropExample", size=96, context=8)]
train_dataloader = dict(
    num_workers=0,
    dataset=dict(
        shots=3,
        balance=0.5,
        min_example_size=16,
        pipeline=[load, resize, dict(type="RandomFlip", prob=0.5)],
        support_pipeline=support_pipeline,
    ),
)
test_dataloader = dict(
    num_workers=0, dataset=dict(pipeline=[load, resize], support_pipeline=support_pipeline)
)

train_cfg = dict(max_iters=1200)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=7e-4, weight_decay=0.05), paramwise_cfg=None
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=30),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
custom_hooks = []
default_hooks = dict(logger=dict(interval=50), visualization=dict(score_thr=0.5))
log_processor = dict(window_size=50)

finetune = dict(
    train_dataloader=dict(dataset=dict(source="shots", classes="all")),
    train_cfg=dict(max_iters=200),
    optim_wrapper=dict(optimizer=dict(lr=3e-4)),
)
