# The paper's model, its input pipelines and its optimizer.
_base_ = "runtime.py"

# These weights have the feature scale that the published learning rates assume.
resnet = dict(
    depth=50,
    norm_cfg=dict(type="BN", requires_grad=False),
    init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.tv_in1k"),
)

model = dict(
    type="KFSOD",
    autocast=False,  # `--amp` turns it on.
    data_preprocessor=dict(
        type="EpisodeDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    backbone=dict(
        type="ResNet",
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(1, 2),
        frozen_stages=2,
        **resnet,
    ),
    neck=dict(type="EncodingNeck", in_channels=(512, 1024)),
    rpn_head=dict(
        type="AttentionRPNHead",
        attention="exact_descriptor",
        levels=[1],
        in_channels=1024,
        feat_channels=1024,
        anchor_generator=dict(
            type="AnchorGenerator", scales=[2, 4, 8, 16, 32], ratios=[0.5, 1.0, 2.0], strides=[16]
        ),
        loss_bbox=dict(type="L1Loss"),
    ),
    roi_head=dict(
        type="RelationRoIHead",
        bbox_roi_extractor=dict(
            type="IRARoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=14, sampling_ratio=0),
            out_channels=1024,
            levels=[1],
            featmap_strides=[16],
            kernel_levels=[0],
            kernel_strides=[8],
            kernel_block=dict(type="KernelBlock", in_channels=1024, mode="literal"),
        ),
        shared_head=dict(type="ResLayer", **resnet),
        bbox_head=dict(
            type="RelationBBoxHead",
            in_channels=2048,
            descriptor_channels=1024,
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type="CrossEntropyLoss"),
            loss_bbox=dict(type="L1Loss"),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3),
            sampler=dict(
                type="RandomSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=12000, max_per_img=2000, nms=dict(iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False
            ),
            sampler=dict(type="RandomSampler", num=128, pos_fraction=0.5),
        ),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=6000, max_per_img=100, nms=dict(iou_threshold=0.7), min_bbox_size=0),
        rcnn=dict(score_thr=0.05, nms=dict(iou_threshold=0.5), max_per_img=100),
    ),
)

load = dict(type="LoadImage")
support_pipeline = [load, dict(type="CropExample", size=320)]
train_dataloader = dict(
    num_workers=2,
    dataset=dict(
        ways=2,
        shots=10,
        min_example_size=32,
        support_pipeline=support_pipeline,
        pipeline=[
            load,
            dict(
                type="RandomChoiceResize",
                scales=[(1000, side) for side in (440, 472, 504, 536, 568, 600)],
                keep_ratio=True,
            ),
            dict(type="RandomFlip", prob=0.5),
        ],
    ),
)
test_dataloader = dict(
    num_workers=2,
    dataset=dict(
        support_pipeline=support_pipeline,
        pipeline=[load, dict(type="Resize", scale=(1000, 600), keep_ratio=True)],
    ),
)

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.004, momentum=0.9, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys={"bbox_head": dict(lr_mult=2)}),
    clip_grad=dict(max_norm=35),
)
custom_hooks = [dict(type="SketchRedrawHook", epochs=0.4)]
