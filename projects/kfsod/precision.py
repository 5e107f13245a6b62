"""The device and the precision that suit the hardware."""

import logging
import os
import re
from functools import cache

import torch

from kfsod.errors import InputError

logger = logging.getLogger(__name__)

# What a build of torch was compiled for, such as "sm_86" or "compute_120".
_TARGET = re.compile(r"(?P<kind>sm|compute)_(?P<major>\d+)(?P<minor>\d)")


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 matrix products are faster than float32 ones on `device`.

    Setting ``KFSOD_NO_BFLOAT16`` says that they are not.
    """
    if os.environ.get("KFSOD_NO_BFLOAT16"):
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # Older versions of torch cannot tell, and stay in float32.
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def has_float64(device: torch.device) -> bool:
    """Apple's GPUs have none."""
    return device.type != "mps"


def choose_device(wanted: str | torch.device | None = None) -> torch.device:
    """`wanted`, or else a CUDA GPU that this torch can use, or else the CPU.

    Apple's MPS lacks some of torch's operators, so it is used only on request.
    """
    if not wanted:
        return _default_device()
    try:
        device = torch.device(wanted)
        if device.type != "cuda":
            return torch.empty(0, device=device).device
        # No tensor is made here: each rank would then hold memory on the first GPU.
        index = torch.cuda.current_device() if device.index is None else device.index
        fault = _missing_kernels(index)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {wanted}: {str(error).strip().splitlines()[0]}") from error
    if fault:
        raise InputError(f"device {wanted}: {fault}")
    return torch.device("cuda", index)


def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = torch.cuda.current_device()
    if fault := _missing_kernels(index):
        _warn_once(f"running on the CPU: {fault}")
        return torch.device("cpu")
    return torch.device("cuda", index)


def _missing_kernels(index: int) -> str | None:
    """Why this build of torch cannot run on a GPU, if it cannot. It still calls it available."""
    major, minor = torch.cuda.get_device_capability(index)
    targets = [found for name in torch.cuda.get_arch_list() if (found := _TARGET.match(name))]
    for target in targets:
        built_for = int(target["major"]), int(target["minor"])
        # Machine code serves later GPUs of its own generation, and PTX serves all later ones.
        if built_for <= (major, minor) and (target["kind"] == "compute" or built_for[0] == major):
            return None
    if not targets:  # A build for AMD's GPUs names them in another way.
        return None
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} "
        f"(sm_{major}{minor}). To use that GPU, install a build of torch that supports it"
    )


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)
