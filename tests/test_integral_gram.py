import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kfsod.ops import cell_gram, cell_mean, integral_roi_gram, roi_cells
from kfsod.ops.gram.integral import as_one_image

METHODS = ["streamed", "direct", "auto"]


def crop(features, roi, scale):
    """A RoI's cells as columns, straight from the definition."""
    index, x0, y0, x1, y1 = roi.tolist()
    spans = []
    for low, high, size in ((y0, y1, features.size(2)), (x0, x1, features.size(3))):
        first = min(max(math.floor(low * scale), 0), size - 1)
        spans.append(slice(first, max(min(math.ceil(high * scale), size), first + 1)))
    return features[int(index), :, spans[0], spans[1]].flatten(1)


def reference(features, rois, scale):
    crops = [crop(features, roi, scale) for roi in rois]
    return torch.stack([x @ x.T / x.size(1) for x in crops])


@st.composite
def cases(draw):
    shape = [draw(st.integers(1, most)) for most in (3, 37, 19, 23)]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    features = torch.randn(shape, generator=generator, dtype=torch.float64)
    features[:, draw(st.lists(st.integers(0, shape[1] - 1), max_size=3))] = 0
    count = draw(st.integers(1, 40))
    # Corners may lie outside the map, or in the wrong order.
    corners = torch.randint(-20, 110, (count, 4), generator=generator)
    images = torch.randint(shape[0], (count, 1), generator=generator)
    return features, torch.cat([images, corners], dim=1).float()


@pytest.mark.parametrize("method", METHODS)
@given(cases())
def test_values_and_gradients_match_crop_and_multiply(method, case):
    features, rois = case
    features = features.clone().requires_grad_()
    actual, expected = (
        integral_roi_gram(features, rois, 0.25, method),
        reference(features, rois, 0.25),
    )
    torch.testing.assert_close(actual, expected)
    upstream = torch.randn_like(expected)
    grads = [torch.autograd.grad(out, features, upstream)[0] for out in (actual, expected)]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("method", METHODS)
def test_gradcheck_with_several_terms(method):
    terms = torch.randn(2, 4, 5, 3, 3, dtype=torch.float64, requires_grad=True)
    cells = torch.tensor([[0, 0, 0, 5, 4], [1, 1, 2, 3, 3], [0, 4, 3, 5, 4]])
    assert torch.autograd.gradcheck(lambda x: cell_gram(x, cells, method), terms)


@pytest.mark.parametrize("method", METHODS)
def test_tiny_boxes_in_the_far_corner_keep_their_digits(method):
    features = torch.rand(1, 24, 76, 126) + 1
    sides = (1, 2, 6, 7, 20)
    rois = torch.tensor([[0, 126 - s, 76 - s, 126, 76] for s in sides] + [[0, 0, 0, 126, 76]] * 20)
    expected = reference(features.double(), rois, 1).float()
    actual = integral_roi_gram(features, rois, 1, method)
    torch.testing.assert_close(actual, expected, rtol=2e-4, atol=0)


def test_no_rois():
    features = torch.randn(1, 5, 3, 3, requires_grad=True)
    grams = integral_roi_gram(features, torch.empty(0, 5), 1)
    grams.sum().backward()
    assert grams.shape == (0, 5, 5)
    assert not features.grad.any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_autocast_accumulates_in_float32(method, dtype):
    features = torch.rand(1, 128, 40, 110).to(dtype, memory_format=torch.channels_last)
    rois = torch.tensor([[0, 9, 3, 801, 300.0]])
    with torch.autocast("cpu", torch.bfloat16):
        grams = integral_roi_gram(features, rois, 1 / 8, method)
    rounded_once = dtype == torch.bfloat16 and method != "streamed"
    expected = reference(features.double(), rois, 1 / 8).float()
    torch.testing.assert_close(grams, expected, rtol=2**-8 if rounded_once else 1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "roi", [[1, 0, 0, 1, 1], [-1, 0, 0, 1, 1], [0, math.nan, 0, 1, 1], [0] * 4]
)
def test_bad_rois_are_refused(roi):
    with pytest.raises(ValueError, match="RoIs"):
        integral_roi_gram(torch.ones(1, 2, 3, 3), torch.tensor([roi]), 1)


@given(cases())
def test_cell_mean(case):
    features, rois = case
    expected = torch.stack([crop(features, roi, 0.25).mean(dim=1) for roi in rois])
    torch.testing.assert_close(cell_mean(features, roi_cells(rois, 0.25, features.shape)), expected)


def test_stacked_images_give_the_same_matrices():
    terms = torch.randn(3, 5, 7, 2, 16)
    cells = torch.tensor([[2, 1, 0, 7, 5], [0, 0, 4, 1, 5], [1, 2, 1, 5, 3]])
    torch.testing.assert_close(cell_gram(*as_one_image(terms, cells)), cell_gram(terms, cells))
