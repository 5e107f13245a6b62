# Five centred kernels, on a count sketch of half the channels.
_base_ = "../kfsod_small_voc_split1.py"

block = dict(mode="centred", sketch_ratio=2)
model = dict(roi_head=dict(bbox_roi_extractor=dict(kernel_block=block)))
