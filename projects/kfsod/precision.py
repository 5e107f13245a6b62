"""The device and the precision that suit the hardware."""

import os

import torch

from kfsod.errors import InputError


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


def choose_device(wanted: str | None = None) -> torch.device:
    """`wanted`, or else a GPU if there is one, or else the CPU."""
    try:
        device = torch.device(wanted or ("cuda" if torch.cuda.is_available() else "cpu"))
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {wanted}: {str(error).splitlines()[0]}") from error
