_base_ = "_base_/voc_vit_base.py"

benchmark = dict(split=2)
