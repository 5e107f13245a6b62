import multiprocessing
import os
import signal

import pytest
import torch

import toy
from kfsod.datasets.feature_cache import FeatureCache


@pytest.fixture
def fetch(tmp_path):
    """Fetch 10 kB of features from a cache of 55 kB, and say whether they were computed."""

    def fetch(image, recipe="vit 32"):
        computed = []

        def compute():
            computed.append(True)
            return torch.full((2500,), float(len(image.read_bytes())))

        features = FeatureCache(tmp_path / "cache", 55e-6).get(image, recipe, compute)
        assert features.tolist() == [len(image.read_bytes())] * 2500
        return bool(computed)

    return fetch


def test_the_key_is_content_and_recipe_not_the_name(fetch, tmp_path):
    first, copy = (toy.write(tmp_path / name, "pixels") for name in "ab")
    assert fetch(first) and not fetch(first) and not fetch(copy)
    assert fetch(first, "vit 20")
    assert fetch(toy.write(first, "other pixels"))


def test_the_files_used_longest_ago_go_first(fetch, tmp_path):
    images = [toy.write(tmp_path / str(i), "x" * i) for i in range(12)]
    for image in images:
        for file in (tmp_path / "cache").glob("*"):  # Clocks are coarser than this loop.
            os.utime(file, (0, file.stat().st_mtime - 10))
        fetch(image)
        assert not fetch(images[0])
        assert sum(file.stat().st_size for file in (tmp_path / "cache").iterdir()) <= 55_000
    assert not fetch(images[-1]) and fetch(images[1])


def test_an_interrupted_write_leaves_nothing(fetch, tmp_path, monkeypatch):
    def interrupt(path, data):
        path.write_text("half")
        raise KeyboardInterrupt

    image = toy.write(tmp_path / "a", "pixels")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(tmp_path), "write_bytes", interrupt)
        fetch(image)
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.skipif(os.name != "posix", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_writer_killed_halfway_is_not_read_back(fetch, tmp_path):
    def die(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    def doomed():
        type(tmp_path).write_bytes = die
        fetch(image)

    image = toy.write(tmp_path / "a", "pixels")
    writer = multiprocessing.get_context("fork").Process(target=doomed)
    writer.start()
    writer.join(30)
    assert writer.exitcode == -signal.SIGKILL and any((tmp_path / "cache").glob(".*.partial"))
    assert fetch(image) and not fetch(image)


@pytest.mark.parametrize("length", [0, 5000])
def test_a_file_cut_by_a_power_loss_is_computed_again(fetch, tmp_path, length):
    fetch(image := toy.write(tmp_path / "a", "pixels"))
    os.truncate(next((tmp_path / "cache").iterdir()), length)
    assert fetch(image) and not fetch(image)


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path, caplog):
    image = toy.write(tmp_path / "a", "pixels")
    cache = FeatureCache(image / "cache")
    for _ in range(2):
        assert cache.get(image, "vit", lambda: torch.ones(2)).tolist() == [1, 1]
    assert caplog.text.count("KFSOD_CACHE") == 1
