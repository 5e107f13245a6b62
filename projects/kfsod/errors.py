"""The one exception that means a user's mistake rather than a bug."""


class InputError(ValueError):
    """Bad data, paths or settings. The message names the file or setting, and the cause."""
