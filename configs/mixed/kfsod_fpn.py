# KFSOD's heads on an FPN. RoIAlign and IRA both choose a level for each RoI.
_base_ = "../kfsod_demo.py"

strides = [8, 16, 32]
model = dict(
    backbone=dict(num_stages=4, strides=(1, 2, 2, 2), dilations=(1,) * 4, out_indices=(1, 2, 3)),
    neck=dict(_delete_=True, type="FPN", in_channels=[128, 256, 512], out_channels=256, num_outs=3),
    rpn_head=dict(levels=None, anchor_generator=dict(scales=[3, 5], strides=strides)),
    roi_head=dict(
        bbox_roi_extractor=dict(
            levels=None, featmap_strides=strides, kernel_levels=None, kernel_strides=None
        )
    ),
)
