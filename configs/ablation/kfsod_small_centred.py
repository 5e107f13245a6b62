# Five kernels, without their constant terms.
_base_ = "../kfsod_small_voc_split1.py"

block = dict(mode="centred")
model = dict(roi_head=dict(bbox_roi_extractor=dict(kernel_block=block)))
