# Zhou et al.'s detector: HOG patches, and a ResNet-18 trained from scratch on the examples alone.
_base_ = "_base_/runtime.py"

# Templates come from `shots` boxes of each class. Training also sees all other base boxes.
benchmark = dict(type="SampleBenchmark", shots=100, seed=0)
test_evaluator = [dict(type="FewShotCOCOMetric"), dict(type="BreakEvenMetric")]

model = dict(
    type="LocalDescriptorDetector",
    autocast=True,
    backbone=dict(
        type="PatchEncoder",
        network=dict(
            type="ResNet",
            depth=18,
            in_channels=9,
            base_channels=32,
            out_indices=(3,),
            norm_eval=False,
        ),
        network_channels=256,
    ),
    bbox_head=dict(type="TemplateHead"),
    loss_context=dict(type="KernelInfoNCELoss", temperature=0.25),
    train_cfg=dict(patches=256, overlap_thr=0.5, fit_power=6),
    test_cfg=dict(score_thr=0.01, nms=dict(iou_threshold=0.3), max_per_img=100000),
)

load = dict(type="LoadImage")
crop = dict(type="CropExample", size=256, context=0, relative_context=1.2, fill=None)
train_dataloader = dict(dataset=dict(type="WindowDataset"))
test_dataloader = dict(dataset=dict(pipeline=[load], support_pipeline=[load, crop]))

train_cfg = dict(max_iters=1200)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="LARS", lr=0.3, momentum=0.9, weight_decay=1e-6, trust_coeff=0.02),
    paramwise_cfg=dict(norm_decay_mult=0, bias_decay_mult=0),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=20),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
default_hooks = dict(logger=dict(interval=100))
log_processor = dict(window_size=100)

# `kfsod learn` runs the recipe above on a user's examples.
tuning = dict(type="ScratchLearner", score_thr=0.5)
