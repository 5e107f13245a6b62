"""Telling a sharper photo from a wider scene, when an image is far larger than the examples.

In a sharper photo, objects have the examples' share of the frame. In a mosaic, such as an aerial
survey, they have the examples' size in pixels, and finding them takes many times as long.
"""

import numpy as np

from .boxes import box_ious, box_sizes
from .classes import Classes
from .detections import Detections
from .merging import merge
from .passes import Passes
from .scale import WorkingScale
from .sharpness import sharpness_at
from .tiles import tile_around

#: Up to this many times the examples' side, one search serves both readings.
FAR_LARGER = 1.6
# An image is too soft for a mosaic if its sharpest places have under this share of the examples'.
_SOFT_SHARE, _SHARPNESS_PLACES = 0.6, 12
# So many small tiles at the examples' pixel size probe the likeliest places.
_PROBES, _PROBE_CELLS = 3, 22
# They show little of the image, so an object that only they find counts for this many.
_PROBE_WEIGHT = 3
# A box that overlaps one of the photo's search by less than this is new.
_NEW_IOU = 0.3


def is_mosaic(passes: Passes, as_photo: Detections, classes: Classes, scale: WorkingScale) -> bool:
    """Judge by the image's sharpness, and then by the sizes of its objects.

    Without evidence it is a mosaic, since that search misses nothing in either case.

    Args:
        passes: After the image was searched as a photo.
        as_photo: What that search found.
        classes: The learnt classes.
        scale: Their working scale.
    """
    cell = scale.side / scale.cells
    places = passes.heat.hottest(_SHARPNESS_PLACES, apart=_PROBE_CELLS * cell)
    sharpest = max(sharpness_at(passes.image, place, cell) for place in places)
    if sharpest < _SOFT_SHARE * scale.sharpness:
        return False

    predictor, sides = passes.predictor, np.full(2, _PROBE_CELLS)
    probes = [
        tile_around(at, sides, cell, passes.size, predictor.tiling) for at in places[:_PROBES]
    ]
    probed = _sure(
        merge(passes.look(probes, zoom=1.0)[0], predictor.nms_iou, classes.companions), classes
    )
    as_photo = _sure(as_photo, classes)
    new = probed[box_ious(probed.boxes, as_photo.boxes).max(axis=1, initial=0) < _NEW_IOU]
    voters = Detections.join([as_photo, new])
    weights = voters.scores * np.repeat([1, _PROBE_WEIGHT], [len(as_photo), len(new)])
    enlarged = box_sizes(voters.boxes) / np.sqrt(np.prod(classes.sizes, axis=1))[voters.labels]
    # 0 is the examples' size in pixels, and 1 their share of the frame.
    readings = np.log(enlarged) / np.log(max(passes.size) / scale.side)
    return bool(weights @ (readings.clip(0, 1) - 0.5) <= 0)


def _sure(found: Detections, classes: Classes) -> Detections:
    reported = found.labels < len(classes.reported)
    return found[reported & (found.scores >= np.take(classes.thresholds, found.labels))]
