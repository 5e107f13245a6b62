import mmcv.ops
import pytest
import torch


def test_nms_keeps_the_best_of_overlapping_boxes():
    boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30.0]])
    assert mmcv.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.1]), 0.5)[1].tolist() == [1, 2]


def test_roi_align_averages_its_bins_and_has_a_gradient():
    features = torch.randn(1, 2, 4, 4, dtype=torch.float64, requires_grad=True)
    rois = torch.tensor([[0, 0, 0, 8, 8]], dtype=torch.float64)
    align = mmcv.ops.RoIAlign(2, spatial_scale=0.5)
    torch.testing.assert_close(align(features, rois), torch.nn.functional.avg_pool2d(features, 2))
    assert torch.autograd.gradcheck(lambda x: align(x, rois), features)


@pytest.mark.skipif(not mmcv._ext.__file__.endswith(".py"), reason="mmcv has its compiled ops")
def test_other_ops_say_what_they_need():
    with pytest.raises(NotImplementedError, match="compiled ops"):
        mmcv.ops.soft_nms(torch.ones(1, 4), torch.ones(1))
