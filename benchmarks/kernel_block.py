"""The IRA op and the five-kernel block against the paper's computation, on a 76 x 126 map."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import kfsod.register  # noqa: F401
from kfsod.cli.tables import table
from kfsod.models import KernelBlock
from kfsod.ops import integral_roi_gram, roi_cells
from printed_block import printed_block, product_per_roi, stored_integral
from timing import compare, ratio, seconds

HEIGHT, WIDTH = 76, 126


def inputs(channels: int, count: int, device: str) -> tuple[Tensor, Tensor]:
    """A channels-last map of ReLU features, and RoIs of about 1,100 cells on average."""
    torch.manual_seed(0)
    features = torch.randn(1, HEIGHT, WIDTH, channels).relu().permute(0, 3, 1, 2)
    sizes = torch.randint(9, 59, (count, 2))
    corners = (torch.rand(count, 2) * (torch.tensor([WIDTH, HEIGHT]) - sizes)).floor()
    rois = torch.cat([torch.zeros(count, 1), corners, corners + sizes], dim=1)
    return features.to(device), rois.to(device)


def op_table(device: str) -> str:
    rows: list[list] = [["192 channels", "one product per RoI", "integral_roi_gram", "ratio"]]
    for dtype, count in ((torch.float32, 256), (torch.bfloat16, 256), (torch.bfloat16, 16)):
        features, rois = inputs(192, count, device)
        features = features.to(dtype)
        terms, cells = features[0].permute(1, 2, 0)[:, :, None], roi_cells(rois, 1, features.shape)
        ours = partial(integral_roi_gram, features, rois, 1)
        ours()  # Compile.
        costs = compare(
            partial(product_per_roi, terms, cells), ours, repeats=9, gpu=device != "cpu"
        )
        rows.append([f"{dtype}, {count} RoIs", *costs, ratio(*costs)])
    return table(rows)


def block_table(device: str) -> str:
    features, rois = inputs(1024, 256, device)
    gpu = device != "cpu"

    def forward(describe: Callable[[Tensor], Tensor]) -> Tensor:
        with torch.no_grad():
            return describe(features)

    def both_passes(describe: Callable[[Tensor], Tensor]) -> None:
        describe(features.detach().requires_grad_()).sum().backward()

    rows: list[list] = [["sketch", "passes", "baseline's sums", "baseline", "block", "ratio"]]
    for sketch in (1, 2, 8):
        block = KernelBlock(1024, sketch_ratio=sketch).to(device)
        ours = partial(block, rois=rois, spatial_scale=1)
        baselines = [
            partial(printed_block, block, rois=rois, grams=grams)
            for grams in (product_per_roi, stored_integral)
        ]
        baseline = min(baselines, key=lambda one: seconds(partial(forward, one), gpu))
        torch.testing.assert_close(forward(ours), forward(baseline), atol=2e-3, rtol=0)
        for passes in (forward, both_passes):
            costs = compare(partial(passes, baseline), partial(passes, ours), gpu=gpu)
            names = (one.__name__ for one in (passes, baseline.keywords["grams"]))
            rows.append([f"{sketch}x", *names, *costs, ratio(*costs)])
    return table(rows)


@torch.no_grad()
def roi_table(device: str) -> str:
    counts = (64, 128, 256, 512, 1024)
    rows: list[list] = [["block, forward", *(f"{count} RoIs" for count in counts)]]
    for sketch in (1, 2, 8):
        block = KernelBlock(1024, sketch_ratio=sketch).to(device)
        calls = [partial(block, *inputs(1024, count, device), 1) for count in counts]
        rows.append([f"sketch {sketch}x", *compare(*calls, gpu=device != "cpu")])
    return table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for make in (op_table, block_table, roi_table):
        print(make(parser.parse_args().device), end="\n\n", flush=True)
