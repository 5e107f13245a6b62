_base_ = "kfsod_vit.py"

benchmark = dict(type="VOCBenchmark", data_root="data/VOCdevkit", shots=5, seed=0)
test_evaluator = dict(type="FewShotVOCMetric")

# These models meet novel classes untuned, so the head does less of the naming and cosines more.
model = dict(
    roi_head=dict(naming=(7, 5, 2)),
    train_cfg=dict(rcnn=dict(miss_weight=0.15, descriptor_noise=0.15)),
    test_cfg=dict(rcnn=dict(score_thr=0.03)),
)
