# A control: templates of raw HOG, with no network.
_base_ = "../local_descriptor.py"

model = dict(backbone=dict(network=None), bbox_head=dict(even_similarity=0.6))
train_cfg = dict(max_iters=0)
