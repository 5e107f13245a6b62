"""The block against the paper's formulas, written out on full matrices in float64."""

from math import comb, factorial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kfsod.models import KernelBlock
from kfsod.ops.pooling import max_exp_diagonal
from test_integral_gram import crop

X = torch.tensor([[0.6, 0, 0.8, 1], [0.8, 0.6, 0, 0], [0, 0.8, 0.6, 0]], dtype=torch.float64)
WHOLE = torch.tensor([[0, 0, 0, 999, 999.0]])
UNIT_POLYNOMIAL = dict(gain=1, offset=1)


@pytest.mark.parametrize(
    ("kernel", "settings", "mode", "expected"),
    [
        ("LinearKernel", {}, "literal", [0.976695, 0.832697, 0.832697]),
        ("PolynomialKernel", UNIT_POLYNOMIAL, "literal", [0.979413, 0.764847, 0.764847]),
        ("RBFKernel", dict(variance=1), "literal", [0.870634, 0.835393, 0.835393]),
        ("PolynomialAutocorrelation", UNIT_POLYNOMIAL, "literal", [0.983986, 0.769870, 0.769870]),
        (
            "RBFAutocorrelation",
            dict(variance=1, order=14),
            "literal",
            [0.76949, 0.580523, 0.580523],
        ),
        ("RBFAutocorrelation", dict(variance=1), "literal", [0.764856]),
        ("PolynomialKernel", UNIT_POLYNOMIAL, "centred", [0.994109]),
        ("PolynomialAutocorrelation", UNIT_POLYNOMIAL, "centred", [0.992423]),
        ("RBFAutocorrelation", dict(variance=1), "centred", [0.983235]),
    ],
)
def test_known_values(kernel, settings, mode, expected):
    block = KernelBlock(3, [dict(type=kernel, **settings)], mode=mode, learned=False)
    (pooled,) = block.pool(X.view(1, 3, 2, 2), WHOLE, 1)
    assert pooled[0, : len(expected)].tolist() == pytest.approx(expected, abs=2e-6)


def slow_matrix(index, kernel, x, whole, projection, centred):
    """Kernel number `index` of the five, on a region's columns `x` of the map `whole`."""
    n, inverse = x.size(1), torch.linalg.pinv(projection)
    sizes = projection.abs().sum(dim=1) @ projection.abs()

    def gram(columns):
        sketched = projection @ columns
        return inverse @ (sketched @ sketched.T / n) @ inverse.T * sizes.outer(sizes).sqrt()

    c = gram(x)
    if index == 0:
        return c
    summary = (c.sum(dim=1) if index < 3 else whole.mean(dim=(1, 2)))[None]
    if index == 1:
        offset = kernel.offset(summary)
        return (((64 if centred else n) * c + offset) ** 5 - centred * offset**5) / offset**5
    if index == 2:
        norms = (c.diagonal() + 1e-6).sqrt()
        cosines = c / norms.outer(norms)
        rows = projection.T @ projection  # 1 or -1 where channels share a bucket
        return ((torch.where(rows != 0, rows, cosines) - 1) / kernel.variance(summary)).exp()
    if index == 3:
        offset, gain = kernel.offset(summary), 64 if centred else 1
        weights = [comb(5, m) * (gain / offset) ** m for m in range(6)]
    else:
        weights = [1 / (factorial(m) * kernel.variance(summary) ** m) for m in range(4)]
    return sum(weight * gram(x**m) for m, weight in enumerate(weights) if m or not centred)


def slow_descriptor(block, features, roi, centred):
    groups = torch.nn.functional.normalize(features, dim=1, eps=1e-6).split(block.sizes, dim=1)
    parts = []
    for index, (kernel, group) in enumerate(zip(block.kernels, groups, strict=True)):
        projection = eye = torch.eye(group.size(1), dtype=torch.float64)
        if block.sketches:
            sketch = block.sketches[index]
            projection = (torch.arange(sketch.size)[:, None] == sketch.buckets) * sketch.signs
        x, whole = crop(group, roi, 0.5), group[int(roi[0])]
        matrix = slow_matrix(index, kernel, x, whole, projection, centred)
        matrix = matrix / (matrix.trace() + 1e-6)
        pooled = matrix.mean(dim=1)
        if block.pooling == "sosd":
            pooled = (eye - torch.linalg.matrix_power(eye - matrix, 9)).diagonal()
        parts.append(2 / (1 + (-block.slopes[index](pooled[None])[0] * pooled).exp()) - 1)
    return torch.cat(parts)


def layer(method):
    return dict(type="IntegralRoIGram", method=method)


def random_block(channels, **settings):
    block = KernelBlock(channels, **settings).double()
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    for slope in block.slopes:  # Small groups pool to large values, which SigmE would saturate.
        slope.bias.data.fill_(-7)
    return block


@pytest.mark.parametrize("mode", ["centred", "literal"])
@pytest.mark.parametrize("pooling", ["sosd", "sosc"])
@given(
    seed=st.integers(0, 999),
    channels=st.integers(22, 70),
    ratio=st.sampled_from([1, 2, 4]),
    method=st.sampled_from(["streamed", "direct"]),
)
def test_matches_the_formulas_on_full_matrices(mode, pooling, seed, channels, ratio, method):
    torch.manual_seed(seed)
    block = random_block(
        channels, mode=mode, pooling=pooling, sketch_ratio=ratio, gram_layer=layer(method)
    )
    features = torch.randn(2, channels, 7, 9, dtype=torch.float64)
    features[:, torch.randint(channels, (4,))] = 0
    rois = torch.tensor([[0, 0, 0, 18, 14], [1, 3, 2, 11, 9], [1, 17.5, 13.5, 17.6, 13.6]])
    expected = [slow_descriptor(block, features, roi, mode == "centred") for roi in rois]
    torch.testing.assert_close(block(features, rois, 0.5), torch.stack(expected))


@pytest.mark.parametrize("mode", ["centred", "literal"])
@pytest.mark.parametrize("ratio", [1, 2])
def test_gradcheck(mode, ratio):
    block = random_block(27, mode=mode, sketch_ratio=ratio, gram_layer=layer("streamed"), eta=3)
    features = torch.randn(1, 27, 3, 4, dtype=torch.float64, requires_grad=True)
    rois = torch.tensor([[0, 0, 0, 4, 3], [0, 1, 1, 3, 3.0]])
    assert torch.autograd.gradcheck(lambda x: block(x, rois, 1), features, fast_mode=True)


@pytest.mark.parametrize("mode", ["centred", "literal"])
def test_float32_sweeps_stay_close_where_channels_are_dead(mode):
    features = torch.randn(1, 128, 40, 60).relu()
    features[:, ::3, 30:, 50:] = 0
    features[:, :, 30:, :10] = 0
    features.requires_grad_()
    rois = torch.tensor([[0, 52, 32, 60, 40], [0, 59, 39, 60, 40], [0, 2, 32, 8, 40.0]])
    block = KernelBlock(128, mode=mode, gram_layer=layer("streamed"))
    pooled = torch.cat(block.pool(features, rois, 1), dim=1)
    pooled.sum().backward()
    assert features.grad.isfinite().all()
    assert pooled.min() >= 0 and pooled.max() <= 1
    exact = torch.cat(block.double().pool(features.double(), rois, 1), dim=1)
    torch.testing.assert_close(pooled[:2].double(), exact[:2], atol=2e-3, rtol=0)


def test_tiling_or_shuffling_the_cells_changes_no_centred_descriptor():
    block = random_block(32, mode="centred")
    features = torch.randn(1, 32, 3, 4, dtype=torch.float64)
    shuffled = features.flatten(2)[..., torch.randperm(12)].view(1, 32, 6, 2)
    for other in (features.repeat(1, 1, 2, 3), shuffled):
        torch.testing.assert_close(block(other, WHOLE, 1), block(features, WHOLE, 1))


@pytest.mark.parametrize("eta", [1, 2, 3, 5, 6, 7, 8, 9, 15])
def test_max_exp_acts_on_the_eigenvalues(eta):
    x = torch.randn(3, 6, 9, dtype=torch.float64)
    matrices = x @ x.mT / x.square().sum(dim=(1, 2), keepdim=True)
    values, vectors = torch.linalg.eigh(matrices)
    expected = (vectors.square() * (1 - (1 - values[:, None]) ** eta)).sum(dim=2)
    torch.testing.assert_close(max_exp_diagonal(matrices, eta), expected)


def test_first_order_pooling_is_sigm_e_of_the_mean():
    descriptor = KernelBlock(3, pooling="first_order").double()(X.view(1, 3, 2, 2) / 9, WHOLE, 1)
    torch.testing.assert_close(descriptor[0], 2 / (1 + (-100 * X.mean(dim=1)).exp()) - 1)


def test_groups_are_the_papers_and_no_rois_is_ordinary():
    block = KernelBlock(1024, sketch_ratio=8)
    assert block.sizes == [256, 192, 192, 192, 192]
    assert block(torch.randn(1, 1024, 2, 2), torch.empty(0, 5), 1).shape == (0, 1024)


def test_noise_is_for_training_only():
    block, features = KernelBlock(256, noise_std=0.1), torch.randn(1, 256, 4, 4)
    assert not torch.equal(block(features, WHOLE, 1), block(features, WHOLE, 1))
    assert torch.equal(block.eval()(features, WHOLE, 1), block(features, WHOLE, 1))
