"""The paper's parts on a frozen ResNet's tokens."""

import pytest
import timm
import torch
from mmdet.registry import MODELS
from torch.nn.functional import normalize
from torchvision.ops import roi_align

from kfsod import apis
from kfsod.errors import InputError
from kfsod.hub import pretrained_file
from kfsod.models import FrozenDilatedResNet
from kfsod.structures import ClassBank

NAME, CHANNELS = "resnet18.tv_in1k", 256


@pytest.fixture
def model():
    options = {
        "model.autocast": False,
        "model.backbone.name": NAME,
        "model.roi_head.roi_extractor.kernel_block.in_channels": CHANNELS,
        "model.roi_head.bbox_head.in_channels": CHANNELS,
        "model.roi_head.bbox_head.descriptor_channels": CHANNELS,
    }
    return MODELS.build(apis.load_config("kfsod_r50_voc_split1", options).model).eval()


def test_every_other_cell_of_the_dilated_stage_is_the_stock_networks():
    image = torch.randint(0, 256, (96, 128, 3), dtype=torch.uint8)
    pinned = dict(file=str(pretrained_file(f"timm/{NAME}", "")))
    stock = timm.create_model(NAME, pretrained=True, pretrained_cfg_overlay=pinned).eval()
    mean, std = (torch.tensor(stock.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        c5 = stock.forward_features(((image.flip(2) / 255 - mean) / std).permute(2, 0, 1)[None])
    expected = c5[0].sqrt().view(2, CHANNELS, 3, 4).sum(dim=0).permute(1, 2, 0)
    backbone = FrozenDilatedResNet(NAME)
    _, found = backbone.maps(backbone.tokens(image).float())
    assert backbone.stride == 16
    assert torch.cosine_similarity(found[::2, ::2], expected, dim=2).min() > 0.99


def test_a_regions_map_is_roi_aligns(model):
    feats = model.extract_feat(torch.rand(1, 2 * CHANNELS, 12, 14))
    boxes = torch.tensor([[2.0, 1, 12, 11], [3, 4, 8, 9]])
    expected = roi_align(feats.unit.permute(0, 3, 1, 2), [boxes], 5, aligned=True)
    torch.testing.assert_close(model.roi_head._maps(feats, boxes[None]), expected)


def test_attention_scales_the_channels_by_the_descriptor(model):
    rpn = model.rpn_head
    x = rpn.embed(model.extract_feat(torch.rand(1, 2 * CHANNELS, 6, 7)))
    descriptors, attention = torch.randn(3, CHANNELS), torch.zeros(1, 1, 6, 7, 5)
    bank = ClassBank(("a", "b", "c"), torch.ones(3), dict(descriptor=descriptors))
    scaled = x.early[0] * normalize(descriptors, dim=1)[2]
    added = rpn.kernel_attention(0.3 * scaled @ rpn.channel_weights)
    found = rpn._condition(x, bank, attention, torch.tensor([[2]]))
    torch.testing.assert_close(found[:, 0], x.trunk + rpn.attention.bias + added)


def test_export_stops_and_names_the_kernel_block(model):
    with pytest.raises(InputError, match="kernel block cannot be exported"):
        model.prepare_export()
