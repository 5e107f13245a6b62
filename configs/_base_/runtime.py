_base_ = "mmdet::_base_/default_runtime.py"

custom_imports = dict(imports=["kfsod.register"])
runner_type = "FewShotRunner"
randomness = dict(seed=0)

train_cfg = dict(type="EpisodeTrainLoop")
test_cfg = dict(type="FewShotTestLoop")

train_dataloader = dict(
    batch_size=1,
    sampler=dict(type="EpisodeSampler"),
    collate_fn=dict(type="collate_episodes"),
    dataset=dict(type="EpisodeDataset"),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="QueryDataset"),
)

default_hooks = dict(
    finite_loss=dict(type="FiniteLossHook"),
    logger=dict(interval=10),
    checkpoint=dict(by_epoch=False, interval=1000, max_keep_ckpts=2),
)
log_processor = dict(by_epoch=False, window_size=10)
