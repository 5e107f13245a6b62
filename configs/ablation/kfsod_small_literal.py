# Five kernels, with their constant terms, as the paper prints them. This is the default.
_base_ = "../kfsod_small_voc_split1.py"

block = dict(mode="literal")
model = dict(roi_head=dict(bbox_roi_extractor=dict(kernel_block=block)))
