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
    Training Data: VOC 2007 trainval, 2,693 images of COCO val2017
    Iterations: 7000
  Weights: projects/kfsod/zoo/kfsod_dinov2-216bcda9.safetensors
- Name: kfsod_dinov2_voc_split1
  In Collection: KFSOD
  Config: configs/kfsod_dinov2_voc_split1.py
  Metadata:
    Training Data: VOC 2007 trainval, base classes
    Iterations: 4000
  Weights: projects/kfsod/zoo/kfsod_dinov2_voc_split1-fdfd2b30.safetensors
- Name: kfsod_dinov2_voc_split2
  In Collection: KFSOD
  Config: configs/kfsod_dinov2_voc_split2.py
  Metadata:
    Training Data: VOC 2007 trainval, base classes
    Iterations: 4000
  Weights: projects/kfsod/zoo/kfsod_dinov2_voc_split2-da6afeaa.safetensors
