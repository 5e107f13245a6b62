"""A clear error from MMDetection's inference functions, which cannot be given examples."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mmdet.apis import DetInferencer, inference

from kfsod.errors import InputError


def install() -> None:
    """Guard the steps in which `DetInferencer` and `inference_detector` read a config's pipeline.

    MMDetection has no hook there. Configs of other detectors pass through unchanged.
    """
    DetInferencer._init_pipeline = _refuse_few_shot(DetInferencer._init_pipeline)
    inference.get_test_pipeline_cfg = _refuse_few_shot(inference.get_test_pipeline_cfg)


def _refuse_few_shot(read_pipeline: Callable) -> Callable:
    @wraps(read_pipeline)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        cfg = kwargs["cfg"] if "cfg" in kwargs else args[-1]
        if "support_pipeline" in cfg.test_dataloader.dataset:
            raise InputError(
                "a few-shot detector has no classes until it is given examples, which "
                "MMDetection's inference functions cannot do. Use kfsod.apis.FewShotInferencer, "
                "or pass `encode_support`'s result to the model's `predict`"
            )
        return read_pipeline(*args, **kwargs)

    return guarded
