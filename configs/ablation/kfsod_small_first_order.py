# No kernels: Fan et al.'s Attention RPN.
_base_ = "../kfsod_small_voc_split1.py"

model = dict(
    rpn_head=dict(attention="mean"),
    roi_head=dict(
        bbox_roi_extractor=dict(kernel_block=None), bbox_head=dict(descriptor_channels=None)
    ),
)
