"""Loops that resume at once, and that give each query its class bank."""

import numpy as np
import torch
from mmdet.registry import LOOPS
from mmengine.runner import BaseLoop, IterBasedTrainLoop, TestLoop, ValLoop

from kfsod.structures import ClassBank


@LOOPS.register_module()
class EpisodeTrainLoop(IterBasedTrainLoop):
    """Each iteration depends only on (seed, iteration, rank), so a resumed run skips nothing."""

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        self.dataloader.sampler.seed = runner.seed
        self.dataloader.sampler.start = self.iter * self.dataloader.batch_size
        batches = iter(self.dataloader)
        runner.model.train()
        while self.iter < self.max_iters and not self.stop_training:
            seeds = np.random.SeedSequence([runner.seed, self.iter, runner.rank])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            self.run_iter(next(batches))
            due = self.iter % self.val_interval == 0 or self.iter == self.max_iters
            if due and self.iter >= self.val_begin and runner.val_loop is not None:
                runner.val_loop.run()
                runner.model.train()
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model


class _BankedLoop(BaseLoop):
    """Encodes a task's shots with the current weights when its first query arrives."""

    stage: str
    _banks: dict[int, ClassBank]

    def run(self) -> dict:
        self._banks = {}
        return super().run()

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: dict) -> None:
        runner, classes = self.runner, self.dataloader.dataset.classes
        runner.call_hook(f"before_{self.stage}_iter", batch_idx=idx, data_batch=data_batch)
        outputs = []
        queries = list(zip(data_batch["inputs"], data_batch["data_samples"], strict=True))
        for task in dict.fromkeys(sample.task for _, sample in queries):
            inputs, samples = zip(*(one for one in queries if one[1].task == task), strict=True)
            bank = self._bank(task)
            found = runner.model.test_step(dict(inputs=inputs, data_samples=samples, bank=bank))
            labels = bank.shots.new_tensor([classes.index(name) for name in bank.names])
            for sample in found:
                sample.pred_instances.labels = labels[sample.pred_instances.labels]
            outputs += found
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        runner.call_hook(
            f"after_{self.stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs
        )

    def _bank(self, index: int) -> ClassBank:
        if index not in self._banks:
            dataset = self.dataloader.dataset
            examples = dataset.examples(dataset.tasks[index].shots, dataset.tasks[index].classes)
            self._banks = {index: self.runner.detector.encode_support(examples)}
        return self._banks[index]


@LOOPS.register_module()
class FewShotTestLoop(_BankedLoop, TestLoop):
    """MMEngine's test loop, for a `QueryDataset`."""

    stage = "test"


@LOOPS.register_module()
class FewShotValLoop(_BankedLoop, ValLoop):
    """MMEngine's validation loop, for a `QueryDataset`."""

    stage = "val"
