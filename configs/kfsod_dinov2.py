# The general model: all classes of VOC 2007 trainval and of a part of COCO.
_base_ = "_base_/kfsod_vit.py"

benchmark = dict(
    type="CustomBenchmark",
    data_root="data",
    train=["VOCdevkit/VOC2007", "coco/instances_subset.json"],
    test="VOCdevkit/VOC2007",
    shots=5,
    seed=0,
)
test_evaluator = dict(type="FewShotCOCOMetric")

# Users' images may hold more classes, and more of each, than VOC's.
model = dict(
    train_cfg=dict(rpn_proposal=dict(nms_pre=128, max_per_img=24)),
    test_cfg=dict(rpn=dict(classes=10, nms_pre=256, max_per_img=32), rcnn=dict(max_per_img=300)),
)
train_cfg = dict(max_iters=7000)
