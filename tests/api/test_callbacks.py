import pytest
from support import TINY

import sentilab
from sentilab.training.callbacks import Callback


class CountEpochs(Callback):
    epochs = 0

    def on_epoch_end(self, trainer, scores):
        self.epochs += 1


class StopAfterAnEpoch(Callback):
    def should_stop(self, trainer):
        return bool(trainer.state.history)


def test_callbacks_follow_a_run_and_can_stop_it():
    run = sentilab.train(*TINY, callbacks=[counter := CountEpochs(), StopAfterAnEpoch()])
    assert counter.epochs == len(run.result.history["train"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("words", [["-m", "seed=0,1"], ["search.trials=2", "data.val_size=32"]])
def test_callbacks_follow_every_run_of_a_sweep_or_a_search(words):
    sentilab.train(*TINY, *words, callbacks=[counter := CountEpochs()])
    assert counter.epochs == 4


@pytest.mark.parametrize("callbacks", [CountEpochs(), [CountEpochs], [print]])
def test_anything_but_a_list_of_callbacks_is_refused(callbacks):
    with pytest.raises(sentilab.UserError, match="list of instances"):
        sentilab.train(*TINY, callbacks=callbacks)


def test_a_callback_may_not_stop_one_of_several_processes():
    with pytest.raises(sentilab.UserError, match="StopAfterAnEpoch has should_stop"):
        sentilab.train(*TINY, "trainer.devices=2", callbacks=[StopAfterAnEpoch()])
