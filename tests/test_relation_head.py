"""The relation head against Fig. 2b, written out for one pair at a time."""

import pytest
import torch
from torch.nn.functional import avg_pool2d, conv2d, linear, relu

from kfsod.models import RelationBBoxHead

CHANNELS, DESCRIPTOR = 8, 6


def build(**settings):
    return RelationBBoxHead(
        CHANNELS,
        bbox_coder=dict(type="DeltaXYWHBBoxCoder"),
        loss_cls=dict(type="CrossEntropyLoss"),
        loss_bbox=dict(type="L1Loss"),
        **dict(descriptor_channels=DESCRIPTOR) | settings,
    )


def relate(head, maps, descriptors):
    """Row 0 of each is the queries, and row 1 their classes."""
    return head(*(head.embed(maps[side], descriptors[side], bool(side)) for side in (0, 1)))


def one_pair(weights, maps, descriptors, first_order, second_order, local_conv):
    """Logits and deltas, from maps (2, C, S, S) and descriptors (2, D): the query, the class."""

    def layer(name, x):
        return linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def on_both_sides(name):
        """One layer on the concatenated pair."""
        weight = torch.cat([weights[f"{name}.{side}.weight"] for side in (0, 1)], dim=1)
        return weight, weights[f"{name}.0.bias"] + weights[f"{name}.1.bias"]

    side = maps.size(2)
    maps = torch.stack([one / one.square().mean().sqrt() for one in maps])
    summaries, agreement = torch.zeros(2, CHANNELS), torch.zeros(CHANNELS)
    if first_order:
        summaries += maps.mean(dim=(2, 3))
        query, example = conv2d(maps, weights["local_conv.weight"]) if local_conv else maps
        # The class's map is the filter of a depth-wise convolution over the query's.
        agreement += conv2d(query, example[:, None], groups=CHANNELS).flatten() / side**2
    if second_order:
        embedded = layer("descriptor_fc", descriptors)
        summaries += embedded
        agreement += embedded[0] * embedded[1]

    hidden = relu(linear(summaries.flatten(), *on_both_sides("global_inputs")))
    global_logits = layer("global_head.3", relu(layer("global_head.1", hidden)))
    local_logits = layer("local_fc", relu(agreement) / CHANNELS**0.5)
    patches = relu(conv2d(maps.flatten(0, 1), *on_both_sides("patch_inputs")))
    patches = avg_pool2d(patches, 3, stride=1)
    for name in ("patch_convs.0", "patch_convs.2"):
        patches = relu(conv2d(patches, weights[f"{name}.weight"]))
    patch = avg_pool2d(patches, side - 4).flatten()
    return global_logits + local_logits + layer("patch_fc", patch), layer("box_fc", patch)


@pytest.mark.parametrize(
    ("first_order", "second_order", "local_conv", "side"),
    [(True, True, True, 7), (True, False, True, 7), (False, True, True, 7), (True, True, False, 6)],
)
@torch.no_grad()
def test_it_matches_the_three_heads_written_out(first_order, second_order, local_conv, side):
    width = DESCRIPTOR if second_order else None
    head = build(
        first_order=first_order, descriptor_channels=width, local_conv=local_conv, patch_channels=5
    )
    for (
        weight
    ) in head.parameters():  # Some start as zeros or the identity, which would hide faults.
        weight.normal_(std=0.4)
    maps, descriptors = 3 * torch.randn(2, 4, CHANNELS, side, side), torch.randn(2, 4, DESCRIPTOR)
    switches = first_order, second_order, local_conv
    for row, actual in enumerate(zip(*relate(head, maps, descriptors), strict=True)):
        expected = one_pair(head.state_dict(), maps[:, row], descriptors[:, row], *switches)
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
