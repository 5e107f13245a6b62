# A stock Faster R-CNN, whose ordinary bbox head also reads the kernel descriptors.
_base_ = ["mmdet::_base_/models/faster-rcnn_r50_fpn.py", "mmdet::_base_/default_runtime.py"]

custom_imports = dict(imports=["kfsod.register"])
runner_type = "FewShotRunner"
benchmark = dict(type="SampleBenchmark")

model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
    rpn_head=dict(in_channels=64, feat_channels=64),
    roi_head=dict(
        bbox_roi_extractor=dict(
            type="IRARoIExtractor",
            out_channels=64,
            kernel_block=dict(type="KernelBlock", in_channels=64),
        ),
        # The extractor appends the descriptor as channels.
        bbox_head=dict(in_channels=64 + 64, fc_out_channels=256, num_classes=7),
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
)

load, resize = (
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(512, 512), keep_ratio=True),
)
labels, pack = dict(type="LoadAnnotations"), dict(type="PackDetInputs")
train_dataloader = dict(
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(type="BenchmarkDataset", pipeline=[load, labels, resize, pack]),
)
test_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="BenchmarkDataset", test_mode=True, pipeline=[load, resize, labels, pack]),
)
test_evaluator = dict(type="FewShotCOCOMetric")

train_cfg = dict(type="IterBasedTrainLoop", max_iters=600)
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-4))
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=200))
log_processor = dict(by_epoch=False)
