"""Arguments that are now callbacks, or the caller's business."""

from pathlib import Path
from types import ModuleType
from typing import Any


def trainer_takes_a_checkpoint(module: ModuleType) -> None:
    from sentilab.training.callbacks import Checkpointing, EarlyStopping, Monitoring

    initialise = module.Trainer.__init__

    def __init__(
        self: Any,
        config: Any,
        device: Any = None,
        seed: int = 0,
        checkpoint: Any = None,
        tensorboard: Path | None = None,
        **options: Any,
    ) -> None:
        if checkpoint is not None:
            self.checkpoint, self.tensorboard = checkpoint, tensorboard
            saving = Checkpointing(checkpoint.path, checkpoint.spec)
            callbacks = [EarlyStopping(), saving, Monitoring(tensorboard)]
            options = {"name": checkpoint.step, "callbacks": callbacks} | options
        initialise(self, config, device, seed, **options)

    __init__.__doc__ = initialise.__doc__
    module.Trainer.__init__ = __init__


def parent_takes_splits(module: ModuleType) -> None:
    from sentilab.data.seen import about_seen_rows
    from sentilab.runs.lineage import seen_by_ancestors

    of = module.Parent.of.__func__

    def of_with_splits(cls: type, config: Any, run: Any, splits: Any = None) -> Any:
        if splits is not None:
            seen = seen_by_ancestors(config, run).unfit_for_test(splits.test.texts)
            if seen.any():
                module.log.warning("%s", about_seen_rows(seen.sum(), f"{len(seen):,} test texts"))
        return of(cls, config, run)

    module.Parent.of = classmethod(of_with_splits)
