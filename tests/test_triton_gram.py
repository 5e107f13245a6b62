"""The GPU kernels, in Triton's interpreter and through its compiler. Neither needs a GPU."""

from subprocess import CalledProcessError

import pytest
import torch
from hypothesis import given, settings

from kfsod.models import KernelBlock
from kfsod.ops import cell_gram, integral_roi_gram
from kfsod.ops.gram import direct, routes
from test_integral_gram import cases, reference

triton = pytest.importorskip("triton")
triton_kernels = pytest.importorskip("kfsod.ops.gram.triton_kernels")
KERNELS = ("forward_kernel", "backward_kernel")


@pytest.fixture
def device(monkeypatch):
    """A GPU if there is one, and otherwise the CPU with the kernels interpreted."""
    if torch.cuda.is_available():
        return "cuda"
    from triton.runtime.interpreter import InterpretedFunction

    for name in KERNELS:
        monkeypatch.setattr(
            triton_kernels, name, InterpretedFunction(getattr(triton_kernels, name).fn)
        )
    # Small blocks, so that small inputs span several.
    monkeypatch.setattr(triton_kernels, "BLOCKS", dict(BLOCK=16, STEP=16, PATCH=8))
    return "cpu"


def assert_same_with_gradients(actual, expected, source):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(expected)
    grads = [torch.autograd.grad(out, source, upstream)[0] for out in (actual, expected)]
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@settings(max_examples=8)
@given(cases())
def test_values_and_gradients_match_crop_and_multiply(device, case):
    features, rois = case[0].to(device, torch.float32).requires_grad_(), case[1][:6].to(device)
    actual = integral_roi_gram(features, rois, 0.25, "triton")
    assert_same_with_gradients(actual, reference(features, rois, 0.25), features)


def test_sums_of_several_terms(device):
    terms = torch.randn(2, 9, 11, 3, 20, device=device, requires_grad=True)
    cells = torch.tensor([[0, 0, 0, 11, 9], [1, 7, 2, 10, 9], [0, 4, 3, 5, 4]])
    crops = [terms[n, y0:y1, x0:x1].flatten(0, 1) for n, x0, y0, x1, y1 in cells.tolist()]
    expected = torch.stack([torch.einsum("kmi,kmj->ij", x, x) / len(x) for x in crops])
    assert_same_with_gradients(cell_gram(terms, cells, "triton"), expected, terms)


def test_half_precision_is_summed_in_float32(device):
    features = torch.rand(1, 16, 20, 30, device=device).half()
    rois = torch.tensor([[0, 1, 2, 29, 20.0]], device=device)
    expected = reference(features.float(), rois, 1)
    torch.testing.assert_close(integral_roi_gram(features, rois, 1, "triton"), expected)


def test_a_config_chooses_the_kernels_for_the_whole_block(device):
    features = torch.randn(1, 64, 5, 6, device=device, requires_grad=True)
    rois = torch.tensor([[0, 0, 0, 6, 5], [0, 1, 1, 4, 5.0]], device=device)
    layers = [dict(type="IntegralRoIGram", method=method) for method in ("triton", "direct")]
    blocks = [KernelBlock(64, gram_layer=layer).to(device) for layer in layers]
    assert_same_with_gradients(
        *(torch.cat(one.pool(features, rois, 1), 1) for one in blocks), features
    )


@pytest.mark.parametrize("available", [True, False])
def test_a_gpu_takes_triton_where_it_runs_and_plain_torch_elsewhere(monkeypatch, available):
    monkeypatch.setattr(routes, "_runs_triton", lambda device: available)
    terms = torch.empty(1, 4, 4, 1, 8, device="meta")
    (route,) = routes.plan_routes(terms, torch.tensor([[0, 0, 0, 4, 4]] * 99), "auto")
    assert route.scheme is (triton_kernels if available else direct)


def test_a_launcher_that_cannot_be_built_means_plain_torch(device, monkeypatch, caplog):
    def lack_python_h(*arguments):
        raise CalledProcessError(1, "gcc")

    assert routes._launches_triton(torch.device(device))
    monkeypatch.setattr(triton_kernels, "forward", lack_python_h)
    assert not routes._launches_triton(torch.device(device)) and "Python.h" in caplog.text


@pytest.mark.parametrize(("dtype", "architecture"), [("fp32", 80), ("fp32", 90), ("bf16", 90)])
@pytest.mark.parametrize("name", KERNELS)
def test_they_compile_to_tensor_core_code(name, dtype, architecture, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(triton_kernels, name)
    types = dict(terms=f"*{dtype}", table="*i32", grams="*fp32", weights="*fp32", grad="*fp32")
    types |= dict.fromkeys(triton_kernels.BLOCKS, "constexpr")
    source = ASTSource(
        kernel, {arg: types.get(arg, "i32") for arg in kernel.arg_names}, triton_kernels.BLOCKS
    )
    compiled = triton.compile(source, GPUTarget("cuda", architecture, 32))
    assert compiled.asm["cubin"] and "mma" in compiled.asm["ptx"]
