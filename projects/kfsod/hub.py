"""Pretrained backbones from Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from kfsod.errors import InputError

_FILE = "model.safetensors"
# Released heads fit these very weights, whatever becomes of a repository's main branch.
_REVISIONS = {
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
    "timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
}


def pretrained_file(repository: str, setting: str) -> Path:
    """The weights of `repository`, downloaded once.

    Args:
        repository: Such as "timm/resnet50.tv_in1k".
        setting: The config key that can name a local copy instead, for the error message.
    """
    revision = _REVISIONS.get(repository)
    cached = try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # The client's errors share no base class across its versions.
        raise InputError(
            f"could not download {_FILE} from https://huggingface.co/{repository} "
            f"({type(error).__name__}). Copy the Hugging Face cache from another machine and "
            f"point HF_HOME at it, or set {setting} to a copy of the file."
        ) from error
