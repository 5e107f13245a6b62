_base_ = "_base_/voc_vit.py"

benchmark = dict(split=1)
