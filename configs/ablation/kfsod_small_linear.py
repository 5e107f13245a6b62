# The linear kernel in each of the five channel groups.
_base_ = "../kfsod_small_voc_split1.py"

kernels = [dict(type="LinearKernel", share=share) for share in (4, 3, 3, 3, 3)]
block = dict(kernels=kernels)
model = dict(roi_head=dict(bbox_roi_extractor=dict(kernel_block=block)))
