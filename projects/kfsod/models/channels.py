"""Telling a config's author which two parts do not fit."""

from kfsod.errors import InputError


def check_channels(source: str, given: int, setting: str, expected: int) -> None:
    """Stop unless `source` gives the channels that `setting` expects."""
    if given != expected:
        raise InputError(f"{source} gives {given} channels, but {setting} is {expected}")
