"""Whole runs through the runner, on shrunken recipes."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.runner import Runner
from safetensors.torch import load_file

import toy
from kfsod import apis
from kfsod.apis.zoo import zoo_weights
from kfsod.cli import main
from kfsod.datasets import COCOBenchmark, EpisodeDataset
from kfsod.datasets.benchmarks.voc import CLASSES
from kfsod.engine.recipe import scale_to_batch, switch_to_finetuning
from kfsod.errors import InputError

SKETCH = "roi_head.bbox_roi_extractor.kernel_block.sketches.0.buckets"


def weights(file):
    return torch.load(file, weights_only=True)["state_dict"]


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


def config_file(folder, options):
    apis.load_config("kfsod_voc_split1", options).dump(folder / "config.py")
    return str(folder / "config.py")


def test_voc_trains_finetunes_and_tests_on_the_same_shots(tmp_path):
    toy.voc_year(tmp_path / "voc", 2007, CLASSES)

    def options(folder, **more):
        root, work_dir = str(tmp_path / "voc"), str(tmp_path / folder)
        return toy.tiny_options(benchmark__data_root=root, work_dir=work_dir, **more)

    apis.train("kfsod_voc_split1", options("base"))
    base, tuned = str(tmp_path / "base/iter_2.pth"), str(tmp_path / "tuned/iter_2.pth")
    apis.train("kfsod_voc_split1", options("tuned", benchmark__shots=1, benchmark__seed=4), base)
    before, after = weights(base), weights(tuned)
    changed = {key.split(".")[1] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"bbox_head"}

    scores = apis.test("kfsod_voc_split1", tuned, options("test"))
    assert {"VOC07-protocol/base_AP50", "VOC07-protocol/novel_AP50"} <= set(scores)
    used = [next((tmp_path / run).glob("*/shots.json")).read_text() for run in ("tuned", "test")]
    assert used[0] == used[1] and len(json.loads(used[0])["annotations"]) == 20


def test_coco_runs_in_its_own_layout(tmp_path):
    classes = COCOBenchmark.base + COCOBenchmark.novel
    for part, present in (("train2017", classes), ("val2017", ["zebra", "tv"])):
        toy.coco_file(tmp_path / f"annotations/instances_{part}.json", tmp_path / part, present)
    options = toy.tiny_options(benchmark__data_root=str(tmp_path), work_dir=str(tmp_path / "run"))
    apis.train("kfsod_coco", options)
    apis.train("kfsod_coco", options, finetune=str(tmp_path / "run/iter_2.pth"))
    scores = apis.test("kfsod_coco", str(tmp_path / "run/iter_2.pth"), options)
    assert {"COCO17-drawn-shots/base_AP", "COCO17-drawn-shots/novel_AP75"} <= set(scores)


def test_fsod_runs_under_both_protocols(tmp_path):
    for part, classes in (("train", "ab"), ("test", "cde")):
        file = tmp_path / f"annotations/fsod_{part}.json"
        toy.coco_file(file, tmp_path / "images", classes, repeats=2, prefix=f"part_1/{part}/")
    options = toy.tiny_options(benchmark__data_root=str(tmp_path), work_dir=str(tmp_path / "run"))
    apis.train("kfsod_fsod", options)
    for protocol in ("full-way", "episodic"):
        options |= {"benchmark.protocol": protocol, "benchmark.episodes": 3, "benchmark.ways": 2}
        options["test_dataloader.batch_size"] = 4
        scores = apis.test("kfsod_fsod", str(tmp_path / "run/iter_2.pth"), options)
        assert set(scores) == {f"FSOD-{protocol}/novel_AP50", f"FSOD-{protocol}/novel_AP75"}


def test_resuming_ends_with_the_weights_of_an_unbroken_run(custom, tmp_path):
    custom |= {"train_cfg.max_iters": 6, "default_hooks.checkpoint.interval": 2}
    custom |= {"default_hooks.checkpoint.max_keep_ckpts": -1}
    apis.train("kfsod_voc_split1", custom)
    early, unbroken = (weights(tmp_path / f"run/iter_{n}.pth") for n in (2, 6))
    assert not torch.equal(early[SKETCH], unbroken[SKETCH])
    for n in (4, 6):
        (tmp_path / f"run/iter_{n}.pth").unlink()
    apis.train("kfsod_voc_split1", custom | {"resume": True, "train_dataloader.num_workers": 2})
    assert same(unbroken, weights(tmp_path / "run/iter_6.pth"))


def test_a_late_resume_loads_no_earlier_episode(custom, tmp_path, monkeypatch):
    apis.train("kfsod_voc_split1", custom)
    checkpoint = torch.load(tmp_path / "run/iter_2.pth", weights_only=True)
    checkpoint["meta"]["iter"] = 50_000
    torch.save(checkpoint, tmp_path / "late.pth")
    loaded, load = [], EpisodeDataset.__getitem__
    monkeypatch.setattr(EpisodeDataset, "__getitem__", lambda d, k: loaded.append(k) or load(d, k))
    resume = {"resume": str(tmp_path / "late.pth"), "train_cfg.max_iters": 50_002}
    apis.train("kfsod_voc_split1", custom | resume)
    assert loaded == [(0, 50_000), (0, 50_001)]


def test_the_same_seed_and_any_category_order_give_the_same_run(custom, tmp_path):
    def run(name, **more):
        options = custom | {"work_dir": str(tmp_path / name), **more}
        scores = apis.train("kfsod_voc_split1", options).test()
        return scores, weights(tmp_path / name / "iter_2.pth")

    first = run("first")
    toy.coco_file(tmp_path / "data/other.json", tmp_path / "data", "abc", 2, categories="cab")
    custom["benchmark"]["test"] = "other.json"
    second = run("second")
    assert first[0] == second[0] and same(first[1], second[1])
    assert not same(first[1], run("third", **{"randomness.seed": 1})[1])


def test_one_class_is_enough(custom):
    custom["benchmark"].update(base="a", novel=())
    assert "custom/base_AP50" in apis.train("kfsod_voc_split1", custom).test()


def test_a_nan_loss_stops_the_run_and_spares_the_checkpoint(custom, tmp_path):
    custom |= {"train_cfg.max_iters": 9, "default_hooks.checkpoint.interval": 1}
    with pytest.raises(InputError, match=r"loss_\w+ not finite at iteration 2, on .*\d\.jpg"):
        apis.train("kfsod_voc_split1", custom | {"optim_wrapper.optimizer.lr": 1e30})
    (file,) = (tmp_path / "run").glob("*.pth")
    assert all(tensor.isfinite().all() for tensor in weights(file).values())


def test_a_failed_write_leaves_the_last_checkpoint_whole(custom, tmp_path, monkeypatch):
    apis.train("kfsod_voc_split1", custom)
    good = weights(tmp_path / "run/iter_2.pth")

    def fill_the_disk(checkpoint, path, **kwargs):
        toy.write(type(tmp_path)(path), "half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("mmengine.runner.runner.save_checkpoint", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        apis.train("kfsod_voc_split1", custom)
    assert same(good, weights(tmp_path / "run/iter_2.pth"))
    assert not list((tmp_path / "run").glob("*.partial"))


def test_the_schedule_keeps_its_episodes_at_any_batch_size():
    cfg = apis.load_config("kfsod_voc_split1", {"train_dataloader.batch_size": 4})
    for _ in range(2):
        scale_to_batch(cfg)
        assert (cfg.train_cfg.max_iters, cfg.optim_wrapper.optimizer.lr) == (72000, 0.001)
        assert (cfg.param_scheduler[0].end, cfg.param_scheduler[1].milestones) == (2000, [64000])


@pytest.mark.parametrize(
    ("options", "finetune", "steps", "lr"),
    [
        ({"recipe_batch_size": 16}, None, 288_000, 0.004 / 16),
        ({"recipe_batch_size": 4, "train_cfg.max_iters": 7}, None, 7, 0.004 / 4),
        ({"recipe_batch_size": 2}, "base.pth", 2 * 1200, 0.001 / 2),
    ],
)
def test_a_batch_size_among_the_options_scales_once(monkeypatch, options, finetune, steps, lr):
    def no_training(cls, cfg):
        return SimpleNamespace(cfg=cfg, train=lambda: None, logger=SimpleNamespace(handlers=[]))

    monkeypatch.setattr(Runner, "from_cfg", classmethod(no_training))
    cfg = apis.train("kfsod_voc_split1", options, finetune).cfg
    assert (cfg.train_cfg.max_iters, cfg.optim_wrapper.optimizer.lr) == (steps, lr)


def test_two_ways_to_scale_the_learning_rate_are_refused():
    with pytest.raises(InputError, match="both scale"):
        apis.train("kfsod_voc_split1", {"auto_scale_lr": dict(enable=True, base_batch_size=16)})


def test_shots_choose_the_finetuning_schedule():
    cfg = apis.load_config("kfsod_coco", {"benchmark.shots": 30})
    switch_to_finetuning(cfg)
    assert (cfg.train_cfg.max_iters, cfg.train_dataloader.dataset.classes) == (6000, "novel")


def test_mistakes_get_a_message_and_no_traceback(custom, tmp_path, capsys):
    work_dir = f"--work-dir={tmp_path}"
    assert main(["train", "kfsod_voc_split1", work_dir, "--data-root", str(tmp_path / "no")]) == 1
    assert "VOC2007/ImageSets/Main" in capsys.readouterr().err
    torch.save(dict(state_dict={}, code=print), tmp_path / "foreign.pth")
    assert main(["test", config_file(tmp_path, custom), str(tmp_path / "foreign.pth")]) == 1
    assert "foreign.pth: holds more than tensors" in capsys.readouterr().err


def test_validation_during_training_scores_as_a_test_does(custom):
    cfg = apis.load_config("kfsod_voc_split1", custom)
    validation = dict(val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator)
    runner = apis.train(
        "kfsod_voc_split1", custom | validation | {"val_cfg.type": "FewShotValLoop"}
    )
    logged = runner.message_hub.get_scalar("val/custom/base_AP50").current()
    assert logged == runner.test()["custom/base_AP50"]


def test_tuning_takes_a_schedule_whose_warm_up_is_a_single_step(tmp_path):
    inferencer = apis.FewShotInferencer("kfsod_dinov2_voc_split1", cells=6)
    views = dict(views_per_box=1, sides=(6,))
    inferencer.cfg.tuning.update(steps=10, queries=2, shots=1, views=views)
    inferencer.learn(
        dict(image=toy.picture(tmp_path / "a.png"), bboxes=toy.BOXES, labels=["a"] * 2)
    )
    released, tuned = load_file(zoo_weights("kfsod_dinov2_voc_split1")), inferencer.learnt.weights
    assert all(np.isfinite(one).all() for one in tuned.values())
    assert any((tuned[key] != released[key].numpy()).any() for key in released if "rpn_head" in key)
