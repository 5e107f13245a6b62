Collections:
- Name: KFSOD
  Metadata:
    Architecture:
    - DINOv2
    - Attention RPN
    - Integral RoI Aggregation
    - Relation Head
    Training Techniques:
    - Episodic Training
    - AdamW
    Training Resources: 1 CPU core
  Paper:
    Title: Kernelized Few-shot Object Detection with Efficient Integral Aggregation
  README: configs/README.md
Models:
- Name: kfsod_dinov2
  In Collection: KFSOD
  Config: configs/kfsod_dinov2.py
  Metadata:
    Training Data: VOC 2007 trainval, 2,693 images of COCO val2017, 25 varied sets, drawn scenes
    Iterations: 16000
  Results:
  - Task: Few-Shot Object Detection
    Dataset: Ten small data sets (docs/results.md)
    Metrics:
      AP50 (10 boxes per class, after tuning): 77.2
  Weights: projects/kfsod/zoo/kfsod_dinov2-ae99fa1d.safetensors
- Name: kfsod_dinov2_voc_split1
  In Collection: KFSOD
  Config: configs/kfsod_dinov2_voc_split1.py
  Metadata:
    Training Data: VOC 2007 trainval, base classes
    Iterations: 4000
  Results:
  - Task: Few-Shot Object Detection
    Dataset: VOC 2007 test, split 1 (VOC07 protocol)
    Metrics:
      novel AP50 (mean of 1, 3, 5 and 10 shots): 75.0
  Weights: projects/kfsod/zoo/kfsod_dinov2_voc_split1-09315da7.safetensors
- Name: kfsod_dinov2_voc_split2
  In Collection: KFSOD
  Config: configs/kfsod_dinov2_voc_split2.py
  Metadata:
    Training Data: VOC 2007 trainval, base classes
    Iterations: 4000
  Results:
  - Task: Few-Shot Object Detection
    Dataset: VOC 2007 test, split 2 (VOC07 protocol)
    Metrics:
      novel AP50 (mean of 1, 3, 5 and 10 shots): 64.4
  Weights: projects/kfsod/zoo/kfsod_dinov2_voc_split2-f2e0bc9f.safetensors
- Name: kfsod_dinov2_voc_split3
  In Collection: KFSOD
  Config: configs/kfsod_dinov2_voc_split3.py
  Metadata:
    Training Data: VOC 2007 trainval, base classes
    Iterations: 4000
  Results:
  - Task: Few-Shot Object Detection
    Dataset: VOC 2007 test, split 3 (VOC07 protocol)
    Metrics:
      novel AP50 (mean of 1, 3, 5 and 10 shots): 67.6
  Weights: projects/kfsod/zoo/kfsod_dinov2_voc_split3-cb261d18.safetensors
