"""Pretrained backbones from Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from kfsod.errors import InputError

_FILE = "model.safetensors"


def pretrained_file(repository: str, setting: str) -> Path:
    """The weights of `repository`, downloaded once.

    Args:
        repository: Such as "timm/resnet50.tv_in1k".
        setting: The config key that can name a local copy instead, for the error message.
    """
    cached = try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception as error:  # The client's errors share no base class across its versions.
        raise InputError(
            f"could not download {_FILE} from https://huggingface.co/{repository} "
            f"({type(error).__name__}). Copy the Hugging Face cache from another machine and "
            f"point HF_HOME at it, or set {setting} to a copy of the file."
        ) from error
