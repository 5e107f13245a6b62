# The paper's structure on a CPU's budget: a frozen, cached trunk, and small RoIs and heads.
_base_ = "_base_/voc_r50.py"

benchmark = dict(split=1, test_classes="novel")

# With no kernel parameter to learn, no gradient passes through MaxExp. SigmE's slopes do learn.
kernels = [
    dict(type=name, share=share, learned=False)
    for name, share in [
        ("LinearKernel", 4),
        ("PolynomialKernel", 3),
        ("RBFKernel", 3),
        ("PolynomialAutocorrelation", 3),
        ("RBFAutocorrelation", 3),
    ]
]
model = dict(
    autocast=True,
    frozen=["roi_head.shared_head"],
    data_preprocessor=dict(mean=None),
    backbone=dict(_delete_=True, type="FrozenResNet", name="resnet50.tv_in1k"),
    neck=None,
    rpn_head=dict(
        levels=[0],
        feat_channels=96,
        num_convs=2,
        anchor_generator=dict(scales=[3, 6, 11, 18]),
        loss_bbox=dict(loss_weight=4),
    ),
    roi_head=dict(
        rpn_score_power=1,  # Only the RPN sees around a box, and so can tell a part from the whole.
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=6, sampling_ratio=1),
            levels=[0],
            kernel_strides=[16],
            kernel_block=dict(kernels=kernels),
        ),
        bbox_head=dict(
            channels=256, patch_channels=128, local_conv=False, loss_bbox=dict(loss_weight=0.5)
        ),
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(pos_iou_thr=0.55, neg_iou_thr=0.35), sampler=dict(num=128)),
        rpn_proposal=dict(nms_pre=300, max_per_img=40),
        rcnn=dict(sampler=dict(num=8, pos_fraction=0.375)),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=500, max_per_img=20),
        rcnn=dict(score_thr=0.001, nms=dict(iou_threshold=0.4)),
    ),
)

load = dict(type="LoadTokens", cells=26, cache=dict(max_gb=40))
pipelines = dict(pipeline=[load], support_pipeline=[load, dict(type="CropTokens", cells=6)])
train_dataloader = dict(num_workers=0, dataset=dict(queries=2, shots=2, balance=0.5, **pipelines))
test_dataloader = dict(num_workers=0, dataset=pipelines)

recipe_batch_size = None
train_cfg = dict(max_iters=4000)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"bbox_head": dict(lr_mult=0.4)}),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.05, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False, begin=100),
]
default_hooks = dict(logger=dict(interval=100))
log_processor = dict(window_size=100)

# Novel objects were background to the RPN, so it is tuned too.
finetune = dict(
    _delete_=True,
    train_dataloader=dict(dataset=dict(source="shots", classes="all", min_example_size=0)),
    train_cfg=dict(max_iters=300),
    optim_wrapper=dict(optimizer=dict(lr=2e-4)),
    param_scheduler=[dict(type="CosineAnnealingLR", by_epoch=False)],
    custom_hooks=[],
)
