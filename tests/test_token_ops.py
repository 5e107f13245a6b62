import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import adaptive_avg_pool1d, normalize
from torchvision.ops import roi_align

from kfsod.models import TokenRoIExtractor, WhiteningNeck
from kfsod.models.layers.rivals import against_rivals
from kfsod.ops.self_similarity import CUE_CHANNELS, self_similarity_cues
from kfsod.ops.soft_pool import bin_weights, centre_weights


def test_wide_bins_average_and_narrow_ones_interpolate():
    line = torch.randn(20)
    wide = bin_weights(torch.tensor(2.0), torch.tensor(14.0), 20, 4) @ line
    torch.testing.assert_close(wide, adaptive_avg_pool1d(line[None, 2:14], 4)[0])
    narrow = bin_weights(torch.tensor(3.3), torch.tensor(5.1), 20, 4) @ line
    box = torch.tensor([[0, 3.3, 0, 5.1, 1]])
    expected = roi_align(line.view(1, 1, 1, 20), box, (1, 4), sampling_ratio=1, aligned=True)
    torch.testing.assert_close(narrow, expected.flatten())


@given(x=st.floats(0, 8.9), y=st.floats(0, 4.9), size=st.floats(0.05, 12))
def test_centre_weights_average_only_the_cells_under_the_box(x, y, size):
    weights = centre_weights(torch.tensor([x, y, x + size, y + size]), 5, 9).view(5, 9)
    assert weights.sum() == pytest.approx(1, abs=1e-4)
    rows, columns = weights.nonzero().T
    assert y - 1 < rows.min() and rows.max() <= y + size
    assert x - 1 < columns.min() and columns.max() <= x + size


def test_cues_cannot_name_a_class():
    tokens = normalize(torch.randn(2, 5, 7, 6), dim=3)
    rotation = torch.linalg.qr(torch.randn(6, 6))[0]
    cues = self_similarity_cues(tokens)
    assert cues.shape == (2, 5, 7, CUE_CHANNELS)
    torch.testing.assert_close(self_similarity_cues(tokens @ rotation), cues, atol=1e-4, rtol=0)


def test_cues_count_the_similar_cells_in_line():
    thing = torch.zeros(6, 9, dtype=torch.long)
    thing[1:5, 2:8] = 1
    cues = self_similarity_cues(torch.eye(2)[thing][None])[0, 1, 3]
    right, left, below, above = (cues[[29, 30, 35, 36]] + 1).expm1().tolist()
    assert (right, left, below, above) == pytest.approx((4, 1, 3, 0), abs=0.1)


def test_the_metric_damps_what_varies_within_classes():
    labels = torch.arange(600) % 3
    examples = torch.randn(600, 8) * 0.1
    examples[:, 0] += labels
    examples[:, 1] += torch.randn(600) * 3
    neck = WhiteningNeck(8, 2)
    neck.fit(examples + 5, examples, labels)
    torch.testing.assert_close(neck.mean, examples.mean(dim=0) + 5)
    assert neck.transform.diagonal()[:2].tolist() == pytest.approx([1, (1 + 8) ** -0.5], abs=0.02)


def test_the_descriptor_is_the_signed_root_of_the_off_diagonal_gram():
    feats = WhiteningNeck(6, 4)([torch.randn(2, 6, 5, 7)])
    boxes = torch.tensor([[[0, 0, 7, 5.0]], [[1.5, 2, 3.2, 4]]])
    cells = feats.principal[1, 2:4, 1:4].flatten(0, 1)
    entries = (cells.T @ cells)[tuple(torch.triu_indices(4, 4, 1))]
    expected = normalize(entries.sign() * entries.abs().sqrt(), dim=0)
    torch.testing.assert_close(
        TokenRoIExtractor().describe(feats, boxes)["descriptor"][1, 0], expected
    )


def test_a_rival_is_the_best_other_class_or_the_floor():
    own, rival = against_rivals(torch.tensor([[0.9, 0.2, 0.6]]), torch.tensor([[0, 2]]))
    assert (own[0].tolist(), rival[0].tolist()) == (
        pytest.approx([0.9, 0.6]),
        pytest.approx([0.6, 0.9]),
    )
    assert against_rivals(torch.tensor([[0.9]]), torch.tensor([[0]]))[1].item() == pytest.approx(
        0.15
    )
