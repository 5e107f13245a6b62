# The control of kfsod_r50_voc_split1: the mean of C4 takes the kernelized descriptor's place.
_base_ = "../kfsod_r50_voc_split1.py"

model = dict(roi_head=dict(roi_extractor=dict(kernel_block=dict(pooling="first_order"))))
