"""The second paper's parts against direct transcriptions, and the detector from end to end."""

import json
import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from skimage.feature import hog
from torch.nn.functional import normalize

from kfsod import apis
from kfsod.cli import main
from kfsod.core.predictor import Tiling
from kfsod.core.warping import Pose, box_slants
from kfsod.models.patch_labels import BACKGROUND, UNSURE, context_graph, label_patches
from kfsod.ops.hog import dense_hog
from kfsod.ops.matrix_cosine import lawley_hotelling, matrix_cosine
from kfsod.structures import ClassBank
from test_devices import LikeApple


def equation_6(z, graph, temperature, exponent):
    z, rows = normalize(z, dim=1), []
    for i in range(len(z)):
        others = [j for j in range(len(z)) if j != i]
        kernel = {j: (-((z[i] - z[j]).norm() ** exponent) / temperature).exp() for j in others}
        if degree := sum(graph[i, j] for j in others):
            total = sum(kernel.values())
            rows.append(-sum(graph[i, j] / degree * (kernel[j] / total).log() for j in others))
    return sum(rows) / len(rows)


@given(st.integers(0, 999), st.sampled_from([0.1, 0.5]), st.sampled_from([1, 2]), st.booleans())
def test_the_loss_is_equation_6(seed, temperature, exponent, weighted):
    torch.manual_seed(seed)
    z, labels = torch.randn(9, 5, dtype=torch.float64, requires_grad=True), torch.randint(4, (9,))
    graph = (labels[:, None] == labels) * (torch.rand(9, 9).double() if weighted else 1)
    loss = MODELS.build(dict(type="KernelInfoNCELoss", temperature=temperature, exponent=exponent))
    actual = loss(z, graph if weighted else labels)
    expected = equation_6(z, graph.double(), temperature, exponent)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, z)[0] for one in (actual, expected)))


@pytest.mark.parametrize(("cell", "bins"), [(3, 9), (5, 6)])
def test_hog_is_scikit_images(cell, bins):
    image = np.random.default_rng(0).random((7 * cell, 9 * cell, 3))
    blocks = hog(image, bins, (cell, cell), (3, 3), "L2", feature_vector=False, channel_axis=2)
    dense = dense_hog(torch.from_numpy(image).permute(2, 0, 1)[None], bins, cell, floor=1e-5)[0]
    centres = dense[:, cell // 2 :: cell, cell // 2 :: cell][:, 1:-1, 1:-1]
    np.testing.assert_allclose(centres.permute(1, 2, 0), blocks[:, :, 1, 1], atol=1e-6)


@torch.no_grad()
def test_one_grid_correlated_equals_each_window_embedded_alone():
    model, _ = apis.load_model("local_descriptor", device="cpu", options={"model.autocast": False})
    image, reach = torch.randint(256, (3, 62, 70), dtype=torch.uint8), model.backbone.reach
    height, width = 2 * reach + 4, 2 * reach + 8
    template = model.extract_feat(image[None, :, 8 : 8 + height, 12 : 12 + width])
    fast = matrix_cosine(model.extract_feat(image[None])[0], template)[0]
    for y, x in np.ndindex(*fast.shape):
        window = model.extract_feat(image[None, :, 4 * y : 4 * y + height, 4 * x : 4 * x + width])
        q, t = template[0].flatten(1), window[0].flatten(1)
        torch.testing.assert_close(fast[y, x], torch.trace(q.T @ t) / q.norm() / t.norm())
    assert divmod(int(fast.argmax()), fast.size(1)) == (2, 3)


@pytest.mark.parametrize("softness", [0.04, 0.001])
def test_box_sizes_are_a_softmax_over_templates_with_no_float64(softness):
    """Apple's GPUs have no float64, and exp(1 / 0.001) would overflow even that."""
    sizes = torch.tensor([[4.0, 6], [12, 5], [6, 14]])
    grid = normalize(torch.rand(8, 7, 7), dim=0)
    # Each template is of another shape, and is cut from the grid.
    templates = [grid[:, 2:3, 2:3], grid[:, 4:5, 1:4], grid[:, 1:4, 5:6]]
    fields = dict(sizes=sizes, zooms=torch.ones(3), labels=torch.zeros(3).long())
    fields.update(
        templates=torch.cat([one.flatten(1).T for one in templates]), blank=torch.zeros(8)
    )
    head = MODELS.build(dict(type="TemplateHead", softness=softness))
    with LikeApple("cpu"):
        matches = head.match(grid, ClassBank(("a",), torch.ones(1), fields), 1.0)
    for y, x in np.ndindex(5, 5):
        windows = [
            grid[:, y + 1 - down : y + 2 + down, x + 1 - across : x + 2 + across]
            for down, across in ((0, 0), (0, 1), (1, 0))
        ]
        pairs = zip(windows, templates, strict=True)
        cosines = torch.stack([(window * one).sum(dim=0).mean() for window, one in pairs])
        expected = (cosines.double() / softness).softmax(dim=0).float() @ sizes
        torch.testing.assert_close(matches.sizes[0, y, x], expected, atol=5e-3, rtol=0)


def test_lawley_hotelling_keeps_the_order_and_stays_finite():
    values = lawley_hotelling(torch.tensor([-0.9, 0, 0.6, 0.8, 1]))
    assert values[:4].tolist() == pytest.approx([0, 0, 9 / 16, 16 / 9]) and 1e3 < values[4] < 1e5


def test_patches_are_linked_by_how_their_boxes_align():
    sample = DetDataSample()
    boxes = torch.tensor([[0.0, 0, 60, 8], [100, 100, 160, 108], [200, 0, 230, 30]])
    sample.gt_instances = InstanceData(bboxes=boxes[:2], labels=torch.tensor([1, 1]))
    sample.ignored_instances = InstanceData(bboxes=boxes[2:])
    centres = torch.tensor([[30.0, 4], [130, 104], [150, 104], [30, 60], [90, 4], [215, 15]])
    patches = label_patches(centres, 32, sample, 0.5)
    assert patches.labels.tolist() == [1, 1, 1, BACKGROUND, BACKGROUND, UNSURE]
    assert context_graph(patches, 2)[0].tolist() == [1, 1, 0.25, 0, 0, 0]
    assert context_graph(patches, 0)[2:4, :5].tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]


def outline(image):
    x, y, width, height = cv2.boundingRect((image[..., 0] > 128).astype(np.uint8))
    return np.array([x, y, x + width, y + height], float)


@given(st.integers(0, 179), st.integers(0, 359), st.sampled_from([0.4, 1.3]), st.booleans())
def test_a_turned_box_fits_its_turned_object(slant, degrees, zoom, mirror):
    image = cv2.ellipse(
        np.zeros((200, 300, 3), np.uint8), ((140, 90), (110, 40), slant), (255,) * 3, -1
    )
    pose, box = Pose(np.array([150.0, 100]), zoom, degrees, mirror), outline(image)[None]
    (moved,) = pose.move(box, box_slants(image, box), (260, 240))
    np.testing.assert_allclose(moved, outline(pose.cut(image, (260, 240))), atol=1 + 8 * zoom)


def harbour(seed, size=(240, 200)):
    """Noisy water with bars and rings at random places and angles, and their boxes."""
    rng = np.random.default_rng(seed)
    image, boxes = rng.integers(40, 55, (size[1], size[0], 3), dtype=np.uint8), []
    for index, corner in enumerate([(60, 50), (180, 50), (60, 150), (180, 150)]):
        mask, centre = np.zeros_like(image), (corner + rng.integers(-14, 14, 2)).tolist()
        if index % 2:
            cv2.circle(mask, centre, 17, (255,) * 3, 5)
        else:
            cv2.ellipse(mask, (centre, (60, 22), rng.uniform(0, 180)), (255,) * 3, -1)
        image[mask > 0] = 190
        boxes.append(outline(mask))
    return dict(image=image, bboxes=np.array(boxes), labels=["bar", "ring"] * 2)


BRIEF = {
    "model.backbone.network.base_channels": 8,
    "model.backbone.network_channels": 64,
    "model.bbox_head.max_templates": 40,
    "model.train_cfg.patches": 96,
    "train_dataloader.dataset.windows": 12,
    "train_cfg.max_iters": 250,
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    file = tmp_path_factory.mktemp("config") / "brief.py"
    apis.load_config("local_descriptor", BRIEF).dump(file)
    return file


@pytest.fixture(scope="module")
def learnt(config):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kfsod.hub.hf_hub_download", None)
        patch.setattr("kfsod.hub.try_to_load_from_cache", None)
        inferencer = apis.FewShotInferencer(config)
        summary = inferencer.learn([harbour(seed) for seed in range(3)])
    assert {name: one.examples for name, one in summary.items()} == dict(bar=6, ring=6)
    return inferencer


def best_four(inferencer, image):
    found = inferencer(image, pred_score_thr=0)["predictions"][0]
    order = np.argsort([y0 // 100 * 1000 + x0 for x0, y0, _, _ in found["bboxes"][:4]])
    return np.array(found["bboxes"])[order], np.array(found["label_names"])[order].tolist()


def test_it_learns_two_classes_at_any_angle_with_no_download(learnt):
    scene = harbour(10)
    boxes, names = best_four(learnt, scene["image"])
    assert names == scene["labels"]
    np.testing.assert_allclose(boxes, scene["bboxes"], atol=12)


def test_tiles_give_the_boxes_of_the_whole_image(learnt, monkeypatch):
    whole, _ = best_four(learnt, harbour(11)["image"])
    monkeypatch.setattr(learnt.predictor, "tiling", Tiling(1, 192, 144))
    np.testing.assert_allclose(best_four(learnt, harbour(11)["image"])[0], whole, atol=3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (90, 90)])
def test_a_blank_image_of_any_shape_holds_nothing(learnt, shape):
    assert learnt(np.full(shape, 99, np.uint8))["predictions"][0]["bboxes"] == []


def test_the_command_line_reads_its_class_file_and_saves_heat_maps(learnt, config, tmp_path):
    scene, out = harbour(12), tmp_path / "out"
    cv2.imwrite(tmp_path / "a.png", scene["image"])
    learnt.save(tmp_path / "c.kfsod")
    arguments = [tmp_path / "c.kfsod", tmp_path / "a.png", "--out", out, "--model", config]
    assert main(["detect", *map(str, arguments), "--heat-maps", "--score-thr", "0"]) == 0
    saved = json.loads((out / "detections.json").read_text())["annotations"]
    scores = learnt(scene["image"], pred_score_thr=0)["predictions"][0]["scores"]
    assert [one["score"] for one in saved] == pytest.approx(scores, abs=1e-4)
    red = cv2.imread(out / "heat/a.jpg")[..., 2]
    x, y = scene["bboxes"][1].reshape(2, 2).mean(axis=0).astype(int)  # The hole of a ring.
    assert red[y, x] > 2 * red[100, 120]


def test_it_trains_and_tests_from_its_config(custom):
    options = BRIEF | {key: custom[key] for key in ("benchmark", "work_dir", "train_cfg.max_iters")}
    runner = apis.train("local_descriptor", options)
    meta = torch.load(f"{runner.work_dir}/iter_2.pth", weights_only=True)["meta"]
    assert meta["tuned_on"]["shots"] == 2, "a later test must take the novel boxes of training"
    scores = runner.test()
    assert {"custom/base_AP50", "custom/novel_BEP"} < scores.keys()
    assert all(map(math.isfinite, scores.values()))
