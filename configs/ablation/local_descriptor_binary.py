# The paper's graph, in which all patches of one label are linked equally.
_base_ = "../local_descriptor.py"

model = dict(train_cfg=dict(fit_power=0))
