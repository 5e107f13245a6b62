"""Ground truth for two-way contrastive training."""

from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData


def contrastive_targets(sample: DetDataSample, label: int) -> InstanceData:
    """The boxes to assign and sample against, when class `label` is sought in `sample`.

    If the image lacks the class, they are its other objects, and ``is_decoy`` is set. A head
    then relabels their matches as background: these are the hard negatives.
    """
    truth = sample.gt_instances
    own = truth.labels == label
    is_decoy = not own.any()
    boxes = truth.bboxes if is_decoy else truth.bboxes[own]
    return InstanceData(
        bboxes=boxes, labels=truth.labels.new_zeros(len(boxes)), metainfo=dict(is_decoy=is_decoy)
    )
