_base_ = "kfsod_vit.py"

benchmark = dict(type="VOCBenchmark", data_root="data/VOCdevkit", shots=5, seed=0)
test_evaluator = dict(type="FewShotVOCMetric")
