"""Errors that mean a user's mistake, or a gap in an installation, rather than a bug."""


class InputError(ValueError):
    """Bad data, paths or settings. The message names the file or setting, and the cause."""


def explain_import_error(error: ImportError) -> str:
    """The remedy for a failed import. An error that has none is raised again."""
    if "libGL" not in str(error) and "libgthread" not in str(error):
        raise error
    return (
        f"OpenCV needs a library that this machine lacks ({error}). Install it (on Debian: "
        "apt-get install libgl1 libglib2.0-0), or use the build that needs none: "
        "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'"
    )
