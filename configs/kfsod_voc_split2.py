_base_ = "_base_/voc_r50.py"

benchmark = dict(split=2)
