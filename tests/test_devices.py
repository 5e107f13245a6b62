"""Machines that the tests do not run on, as far as a pretend device can stand for them."""

import os
import runpy
from types import SimpleNamespace
from unittest.mock import patch

import numba
import pytest
import torch
from mmengine import Config
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import toy
from kfsod import apis, precision
from kfsod.cli import main
from kfsod.compat.numba_cache import ensure_numba_cache
from kfsod.datasets import LoadTokens
from kfsod.engine.recipe import use_mixed_precision, without_gpu_in_workers
from kfsod.engine.whitening import fit_neck
from kfsod.errors import InputError
from kfsod.models import FrozenResNet, WhiteningNeck
from kfsod.ops import cell_mean
from kfsod.precision import choose_device
from kfsod.structures import Episode, Examples
from test_training import config_file

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


class LikeApple(TorchDispatchMode):
    """Refuses what MPS lacks, on the given kind of device."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        for one in (*args, result):
            if isinstance(one, torch.Tensor) and one.device.type == self.kind:
                assert one.dtype != torch.float64, f"{operator} in float64"
        return result


@pytest.fixture
def pretend_gpu(monkeypatch):
    def install(capability, built_for=CUDA_13):
        answers = dict(is_available=True, current_device=0, get_arch_list=built_for)
        answers.update(get_device_capability=capability, get_device_name="Tesla")
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        precision._warn_once.cache_clear()

    return install


@pytest.mark.parametrize(
    ("capability", "built_for", "expected"),
    [
        ((7, 0), CUDA_13, "cpu"),
        ((7, 5), CUDA_13, "cuda"),
        ((8, 9), CUDA_13, "cuda"),
        ((13, 0), CUDA_13, "cuda"),
        ((12, 0), ["sm_70", "sm_90a"], "cpu"),
        ((9, 4), ["gfx942"], "cuda"),
    ],
)
def test_a_gpu_is_chosen_only_if_torch_has_its_kernels(
    pretend_gpu, caplog, capability, built_for, expected
):
    pretend_gpu(capability, built_for)
    assert choose_device().type == choose_device().type == expected
    assert caplog.text.count("no kernels for the Tesla") == (expected == "cpu")


def test_asking_for_a_gpu_without_kernels_is_an_error(pretend_gpu):
    pretend_gpu((7, 0))
    with pytest.raises(InputError, match=r"no kernels for the Tesla \(sm_70\)"):
        choose_device("cuda")


@pytest.mark.parametrize(("device", "wrapper"), [(None, "AmpOptimWrapper"), ("cpu", None)])
def test_amp_follows_the_device_of_the_run(pretend_gpu, device, wrapper):
    pretend_gpu((8, 0))
    cfg = Config(dict(device=device, model={}, test_cfg={}, optim_wrapper={}))
    use_mixed_precision(cfg)
    assert cfg.optim_wrapper.get("type") == wrapper and ("fp16" in cfg.test_cfg) == bool(wrapper)


def test_training_runs_on_its_own_device_and_not_on_mmengines(
    custom, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    config = config_file(tmp_path, custom | {"recipe_batch_size": None})
    assert apis.train(config).detector.data_preprocessor.device == choose_device()
    assert main(["train", config, "--device", "abacus"]) == 1
    assert "device abacus" in capsys.readouterr().err


def test_a_pipeline_that_needs_a_gpu_gets_no_forked_workers():
    frozen, gpu = FrozenResNet.__new__(FrozenResNet), torch.device("cuda")
    loader = dict(num_workers=2, persistent_workers=True, prefetch_factor=4)
    assert without_gpu_in_workers(loader, frozen, torch.device("cpu")) == loader
    assert without_gpu_in_workers(loader, torch.nn.Identity(), gpu) == loader
    in_process = without_gpu_in_workers(loader, frozen, gpu)
    assert torch.utils.data.DataLoader([0], **in_process).num_workers == 0


def test_features_of_each_precision_are_cached_apart(tmp_path, monkeypatch):
    record = toy.record(toy.picture(tmp_path / "a.png"), [])
    computed = []

    def tokens(image):
        computed.append(native)
        return torch.zeros(4, 6, 1)

    backbone = SimpleNamespace(stride=16, identity="one", tokens=tokens)
    monkeypatch.setattr("kfsod.datasets.token_transforms.has_native_bfloat16", lambda _: native)
    for native in (True, False, True, False):  # noqa: B007
        load = LoadTokens(backbone, cache=dict(root=tmp_path / "cache"))
        load(dict(record=record, gt_bboxes=SimpleNamespace(rescale_=lambda scale: None)))
    assert computed == [True, False]


def test_cell_means_need_no_float64_on_mps():
    with FakeTensorMode(), LikeApple("mps"):
        features = torch.empty(1, 3, 4, 4, device="mps")
        means = cell_mean(features, torch.empty(2, 5, dtype=torch.long, device="mps"))
    assert (means.device.type, means.shape) == ("mps", (2, 3))


class WithoutEigh(torch.Tensor):
    """A tensor on a device that has no eigensolver."""

    def __deepcopy__(self, memo):
        return self.clone()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert function is not torch.linalg.eigh
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result


def test_the_metric_is_fitted_on_a_device_with_no_eigensolver():
    examples = Examples(("a", "b"), list(torch.randn(6, 4, 3, 3)), None, torch.arange(6) % 2)
    episode = Episode(examples, list(torch.randn(3, 4, 9, 9)), [])

    def fitted(kind):
        neck = WhiteningNeck(4, 2)._apply(lambda buffer: buffer.as_subclass(kind))
        stacker = SimpleNamespace(stack=lambda inputs: torch.stack(inputs).as_subclass(kind))
        detector = SimpleNamespace(neck=neck, backbone=lambda x: [x], data_preprocessor=stacker)
        fit_neck(detector, [episode])
        return neck.transform.cpu()

    assert torch.equal(fitted(WithoutEigh), fitted(torch.Tensor))
    assert not torch.equal(fitted(torch.Tensor), torch.eye(4))


@pytest.mark.skipif(os.name != "posix", reason="Windows finds the home folder in another way")
@pytest.mark.parametrize("own_cache", [True, False])
def test_any_cached_function_runs_with_no_home_and_a_read_only_install(tmp_path, own_cache):
    blocked = toy.write(tmp_path / "__pycache__", "")  # A file in a folder's place stops root too.
    source = "import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x"
    module = str(toy.write(tmp_path / "doubling.py", source))
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(blocked))
    variables.update(
        NUMBA_CACHE_DIR="", KFSOD_CACHE=str(tmp_path / "own" if own_cache else blocked)
    )
    try:
        with patch.dict(os.environ, variables):
            numba.core.config.reload_config()
            with pytest.raises(RuntimeError, match="cannot cache"):
                runpy.run_path(module)
            ensure_numba_cache()
            assert runpy.run_path(module)["double"](4) == 8
    finally:
        numba.core.config.reload_config()
    assert any(tmp_path.rglob("*.nbi")) == own_cache
