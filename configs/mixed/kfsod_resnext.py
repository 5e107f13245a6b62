# KFSOD on another MMDetection backbone: a narrow ResNeXt, trained from scratch.
_base_ = "../kfsod_demo.py"

model = dict(
    backbone=dict(
        type="ResNeXt",
        depth=50,
        base_channels=16,
        groups=4,
        base_width=4,
        frozen_stages=-1,
        norm_cfg=dict(type="GN", num_groups=8, requires_grad=True),
        init_cfg=None,
    )
)
