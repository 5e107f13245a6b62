_base_ = "voc_vit.py"

model = dict(backbone=dict(name="vit_base_patch14_dinov2.lvd142m"))
