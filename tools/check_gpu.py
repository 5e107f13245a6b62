"""Runs all that needs a GPU: the Triton op, training with --amp, learning and detection.

With `--device cpu` it is a rehearsal: Triton's interpreter runs the kernels, on small sizes.
"""

import argparse
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from time import perf_counter
from typing import NamedTuple

import kfsod.configs
import torch
from torch import Tensor
from torchvision.ops import box_convert, box_iou

from kfsod.errors import InputError
from kfsod.ops import integral_roi_gram, roi_cells
from kfsod.ops.gram.routes import Method, plan_routes
from kfsod.precision import choose_device, has_native_bfloat16

SAMPLE = Path(kfsod.__file__).with_name("sample")

# The largest error allowed, as a share of the largest value. Gradients come back in the input's
# precision, and so have its rounding.
_VALUE_ERROR = 1e-4
_GRADIENT_ERROR = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2}
# Two devices differ in precision, so this share of the best boxes must agree, at this IoU.
_BEST_BOXES, _AGREEING_SHARE, _SAME_BOX = 20, 0.8, 0.7

_ON_SAMPLE = """
_base_ = {base!r}
benchmark = dict(_delete_=True, type="SampleBenchmark", novel=["puffin"], shots={shots}, seed=0)
"""


class Sizes(NamedTuple):
    """How much work each check does."""

    feature_map: tuple[int, int, int]
    rois: int
    timings: int
    steps: int
    shots: int
    photos: int
    effort: str
    resnet_options: tuple[str, ...] = ()
    vit_options: tuple[str, ...] = ()


FULL = Sizes((192, 76, 126), rois=256, timings=20, steps=30, shots=5, photos=5, effort="default")
REHEARSAL = Sizes(
    (24, 9, 12),
    rois=4,
    timings=1,
    steps=1,
    shots=1,
    photos=1,
    effort="quick",
    resnet_options=(
        "train_dataloader.dataset.shots=1",
        "train_dataloader.dataset.pipeline.1.scales=[(160,96)]",
        "model.train_cfg.rcnn.sampler.num=4",
    ),
    vit_options=(
        "custom_hooks.0.episodes=1",
        "train_dataloader.dataset.ways=2",
        "train_dataloader.dataset.shots=1",
        "train_dataloader.dataset.queries=1",
    ),
)


class Checks:
    """Each check returns what it measured, or raises."""

    def __init__(self, device: torch.device, folder: Path) -> None:
        self.device, self.folder, self.on_gpu = device, folder, device.type == "cuda"
        self.sizes = FULL if self.on_gpu else REHEARSAL

    def triton_values(self, dtype: torch.dtype) -> str:
        """Values and gradients, against a product of each crop in float64."""
        features, rois = self._inputs(dtype)
        exact = features.detach().double().requires_grad_()
        crops = [exact[0, :, y0:y1, x0:x1].flatten(1) for _, x0, y0, x1, y1 in rois.long().tolist()]
        expected = torch.stack([crop @ crop.T / crop.size(1) for crop in crops])
        actual = integral_roi_gram(features, rois, 1, "triton")
        upstream = torch.randn_like(actual)
        actual.backward(upstream)
        expected.backward(upstream.double())
        errors = _error(actual, expected), _error(features.grad, exact.grad)
        summary = "error {:.1e} in values, {:.1e} in gradients".format(*errors)
        assert errors[0] < _VALUE_ERROR and errors[1] < _GRADIENT_ERROR[dtype], summary
        return summary

    def triton_speed(self, dtype: torch.dtype) -> str:
        """Both passes, against one torch product for each region."""
        features, rois = self._inputs(dtype)

        def milliseconds(method: Method) -> float:
            start = perf_counter()
            integral_roi_gram(features, rois, 1, method).sum().backward()
            if self.on_gpu:
                torch.cuda.synchronize(self.device)
            return 1000 * (perf_counter() - start)

        times = []
        for method in ("triton", "direct"):
            milliseconds(method)  # The first call compiles.
            times.append(median(milliseconds(method) for _ in range(self.sizes.timings)))
        return "triton {:.1f} ms, direct {:.1f} ms".format(*times)

    def automatic_scheme(self) -> str:
        """`auto` must not have fallen back."""
        features, rois = self._inputs(torch.float32)
        terms, cells = (
            features.permute(0, 2, 3, 1)[:, :, :, None],
            roi_cells(rois, 1, features.shape),
        )
        route, *_ = plan_routes(terms, cells.cpu(), "auto")
        name = route.scheme.__name__.rpartition(".")[2]
        assert (name == "triton_kernels") == self.on_gpu, f"`auto` takes {name}"
        return name

    def train(self, name: str, options: tuple[str, ...]) -> str:
        """A recipe with --amp and loader workers. A loss that is not finite would stop it."""
        base = Path(kfsod.configs.__file__).with_name(f"{name}.py")
        config, steps = self.folder / f"{name}_on_sample.py", self.sizes.steps
        config.write_text(_ON_SAMPLE.format(base=str(base), shots=self.sizes.shots))
        options += (f"train_cfg.max_iters={steps}", "train_dataloader.num_workers=2")
        self._kfsod("train", config, "--amp", "--work-dir", name, "--cfg-options", *options)
        assert (self.folder / name / f"iter_{steps}.pth").is_file()
        return f"{steps} steps"

    def learn(self) -> str:
        examples = SAMPLE / "examples.json"
        self._kfsod("learn", examples, "--effort", self.sizes.effort, "--out", "classes.kfsod")
        return f"effort {self.sizes.effort}"

    def detect(self) -> str:
        """The class file must find the same boxes as it does on the CPU."""
        photos = sorted((SAMPLE / "photos").iterdir())[: self.sizes.photos]
        found = []
        for out, device in (("found", str(self.device)), ("found_on_cpu", "cpu")):
            self._kfsod(
                "detect",
                "classes.kfsod",
                *photos,
                "--score-thr",
                "0.1",
                "--out",
                out,
                device=device,
            )
            found.append(json.loads((self.folder / out / "detections.json").read_text()))
        own, reference = (one["annotations"] for one in found)
        best = sorted(reference, key=lambda one: -one["score"])[:_BEST_BOXES]
        agreeing = sum(any(_same_box(one, other) for other in own) for one in best)
        summary = f"{agreeing} of the CPU's best {len(best)} boxes"
        assert best and agreeing >= _AGREEING_SHARE * len(best), summary
        return summary

    def _inputs(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """ReLU features, and RoIs that cover up to half of each side."""
        torch.manual_seed(0)
        features, count = torch.randn(1, *self.sizes.feature_map).relu(), self.sizes.rois
        half = torch.tensor(features.shape[:1:-1]) // 2
        corners, sides = (torch.rand(2, count, 2) * half).floor()
        rois = torch.cat([torch.zeros(count, 1), corners, corners + sides + 1], dim=1)
        return features.to(self.device, dtype).requires_grad_(), rois.to(self.device)

    def _kfsod(self, *arguments: str | Path, device: str | None = None) -> None:
        command = [sys.executable, "-m", "kfsod", *arguments, f"--device={device or self.device}"]
        with (self.folder / "commands.log").open("a") as log:
            subprocess.run(command, cwd=self.folder, stdout=log, check=True)


def _error(actual: Tensor | None, expected: Tensor | None) -> float:
    assert actual is not None and expected is not None
    return ((actual - expected).abs().max() / expected.abs().max()).item()


def _same_box(first: dict, second: dict) -> bool:
    if any(first[key] != second[key] for key in ("image_id", "category_id")):
        return False
    boxes = box_convert(torch.tensor([first["bbox"], second["bbox"]]), "xywh", "xyxy")
    return box_iou(boxes[:1], boxes[1:]).item() >= _SAME_BOX


def plan(checks: Checks) -> dict[str, Callable[[], str]]:
    """The checks that apply to the device, by name."""
    dtypes = [torch.float32, torch.float16]
    steps: dict[str, Callable[[], str]] = {}
    if checks.on_gpu and not has_native_bfloat16(checks.device):
        print("The Triton op is left out: it is for GPUs from Ampere on.")
    else:
        if checks.on_gpu:  # The interpreter's bfloat16 products are wrong.
            dtypes.append(torch.bfloat16)
        for dtype in dtypes:
            steps[f"Triton's values, {dtype}"] = partial(checks.triton_values, dtype)
            steps[f"Triton's speed, {dtype}"] = partial(checks.triton_speed, dtype)
        steps["The automatic scheme"] = checks.automatic_scheme
    recipes = dict(
        kfsod_voc_split1=checks.sizes.resnet_options,
        kfsod_dinov2_voc_split1=checks.sizes.vit_options,
    )
    for name, options in recipes.items():
        steps[f"train {name} --amp"] = partial(checks.train, name, options)
    return steps | dict(learn=checks.learn, detect=checks.detect)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    try:
        device = choose_device(parser.parse_args().device)
    except InputError as error:
        parser.error(f"{error}. For a rehearsal without a GPU: make check-gpu DEVICE=cpu")
    if device.type == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    Path("work_dirs").mkdir(exist_ok=True)
    folder = Path(mkdtemp(prefix="check_gpu_", dir="work_dirs")).resolve()
    os.environ["KFSOD_CACHE"] = str(folder / "cache")  # Cached features would spare the GPU.
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "a rehearsal on the CPU"
    print(f"torch {torch.__version__}, {name}. Logs are in {folder}")
    failed = []
    for title, check in plan(Checks(device, folder)).items():
        start = perf_counter()
        try:
            result = check()
        except Exception:  # Time on a GPU is scarce, so one fault must not hide the others.
            traceback.print_exc()
            failed.append(title)
            result = "FAILED"
        print(f"{title}: {result} ({perf_counter() - start:.0f} s)", flush=True)
    print(f"Failed: {'; '.join(failed)}" if failed else "All checks passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
