# A control: the network at its random start.
_base_ = "../local_descriptor.py"

model = dict(bbox_head=dict(even_similarity=0.6))
train_cfg = dict(max_iters=0)
