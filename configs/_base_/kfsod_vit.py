# KFSOD's slots filled for a frozen DINOv2. Only the two heads are trained.
_base_ = "runtime.py"

stride, channels = "backbone.stride", "backbone.channels"  # The detector looks these up.
backbone = dict(type="FrozenViT", name="vit_small_patch14_dinov2.lvd142m", blocks=(2, 7, 11))

model = dict(
    type="KFSOD",
    autocast=True,
    backbone=backbone,
    neck=dict(type="WhiteningNeck", channels=channels, principal_channels=48),
    rpn_head=dict(
        type="DenseAttentionRPNHead", in_channels=channels, stride=stride, out_channels=25
    ),
    roi_head=dict(
        type="TokenRelationHead",
        roi_extractor=dict(type="TokenRoIExtractor", second_order=True),
        in_channels=25,
        stride=stride,
    ),
    train_cfg=dict(
        rpn=dict(classes=2),
        rpn_proposal=dict(nms_pre=96, iou_threshold=0.65, max_per_img=16),
        rcnn=dict(
            jitter=0.04,
            pos_iou_thr=0.35,
            score_range=(0.3, 0.85),
            miss_weight=1.0,
            descriptor_noise=0.0,
        ),
    ),
    test_cfg=dict(
        rpn=dict(classes=4, nms_pre=128, iou_threshold=0.65, max_per_img=20),
        rcnn=dict(score_thr=0.01, nms=dict(iou_threshold=0.45), max_per_img=100),
        # A search of a user's images has no such counts: the evidence in a tile sets them.
        search=dict(class_floor=0.2, class_margin=0.1, proposal_thr=0.08, iou_threshold=0.65),
    ),
)

# The runner gives these steps the model's backbone.
load = dict(type="LoadTokens", cells=32, cache=dict(max_gb=40))
small = dict(load, cells=20, flip=True)
support_pipeline = [load, dict(type="CropTokens")]
train_dataloader = dict(
    dataset=dict(
        queries=8,
        ways=[2, 8, 14, 20],
        shots=[1, 1, 1, 2, 3, 5, 10],
        balance=0.5,
        pipeline=[dict(type="RandomChoice", transforms=[[load], [small]], prob=[0.75, 0.25])],
        support_pipeline=support_pipeline,
    )
)
test_dataloader = dict(
    batch_size=32, dataset=dict(pipeline=[load], support_pipeline=support_pipeline)
)

train_cfg = dict(max_iters=4000)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=4e-3, betas=(0.9, 0.98), weight_decay=0.05, foreach=True),
    clip_grad=dict(max_norm=2),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.04, end=150),
    dict(type="CosineAnnealingLR", by_epoch=False, begin=150),
]
custom_hooks = [dict(type="WhiteningHook")]
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(interval=500))
log_processor = dict(window_size=100)

# What `kfsod learn` does with a user's examples. `kfsod.learning.recipe` describes each key.
tuning = dict(
    type="TuningLearner",
    seed=0,
    views=dict(
        cells=200_000,
        views_per_box=16,
        plain_per_class=50,
        sides=(16, 22, 30),
        background_share=0.15,
        zoom_range=(-0.5, 0.4),
        halved_share=0.3,
        enlarged_share=0.05,
        turned_share=0.3,
    ),
    steps=160,  # More steps, or a faster metric, overfit the examples.
    usual_boxes=100,
    most_steps=500,
    steps_per_box=6,
    fewest_steps=30,
    refit=dict(shrinkage=3.0, mean_share=0.5),
    queries=8,
    ways=16,
    shots=5,
    proposals=dict(nms_pre=96, max_per_img=16),
    lr=1.5e-3,
    metric_lr=1e-4,
    keep_share=0.15,
    unboxed=dict(
        detect=True,
        perhaps=dict(score=0.2, likeness=0.4),
        likely=dict(score=0.5, likeness=0.7),
        margin=0.1,
        weight=0.3,
        unlikely_weight=0.05,
    ),
    thresholds=dict(views=150, share=0.55, limits=(0.36, 0.6)),
    focus=dict(examples=8, share=0.3, heat=0.1),
    looks=[(1, False)],
    efforts=dict(
        quick=dict(
            views=dict(views_per_box=0, sides=(12, 16, 22), background_share=0),
            steps=20,
            most_steps=20,
            unboxed=dict(detect=False),
            thresholds=dict(views=30),
            focus=dict(examples=4),
        ),
        default=dict(),
        best=dict(
            views=dict(cells=500_000, views_per_box=40),
            steps=320,
            most_steps=1500,
            steps_per_box=10,
            focus=dict(examples=0, heat=0),
            looks=[(1, False), (1.3, True), (0.8, True)],
        ),
    ),
)
