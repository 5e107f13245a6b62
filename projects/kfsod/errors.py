"""Errors that mean a user's mistake, or a gap in an installation, rather than a bug."""

from importlib.util import find_spec

_FULL = "Learning and class files need the full install; the light one runs exported .onnx files"
_LEFT_OUT_OF_LIGHT = {
    **dict.fromkeys(("torch", "mmcv", "mmdet", "mmengine"), _FULL),
    **dict.fromkeys(
        ("fastapi", "starlette", "pydantic", "uvicorn"),
        "For serving: pip install fastapi python-multipart uvicorn",
    ),
    "av": "For video: pip install av",
    "imagecodecs": "For compressed TIFF: pip install imagecodecs",
}


class InputError(ValueError):
    """Bad data, paths or settings. The message names the file or setting, and the cause."""


def explain_import_error(error: ImportError) -> str:
    """The remedy for a failed import. An error that has none is raised again."""
    if error.name in ("kfsod.apis", "kfsod.serve.page"):
        return _FULL
    if (package := (error.name or "").partition(".")[0]) in _LEFT_OUT_OF_LIGHT:
        return f"this needs {package}, which is not installed. {_LEFT_OUT_OF_LIGHT[package]}"
    if package == "kfsod" and not find_spec("kfsod.apis"):  # The light install leaves it out.
        return f"this needs more than is installed. {_FULL}"
    if "libGL" not in str(error) and "libgthread" not in str(error):
        raise error
    return (
        f"OpenCV needs a library that this machine lacks ({error}). Install it (on Debian: "
        "apt-get install libgl1 libglib2.0-0), or use the build that needs none: "
        "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'"
    )
