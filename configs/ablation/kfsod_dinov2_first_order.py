# The DINOv2 model without IRA's descriptor.
_base_ = "../kfsod_dinov2_voc_split1.py"

model = dict(roi_head=dict(roi_extractor=dict(second_order=False)))
