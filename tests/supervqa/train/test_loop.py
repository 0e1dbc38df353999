import gc

import lightning
import psutil
import pytest
import torch

from supervqa.data.prepared import EvaluationSet
from supervqa.metrics import calibration_error
from supervqa.models.calibration import Calibration
from supervqa.models.factory import untrained
from supervqa.presets import NSM_PRESETS, PRESETS
from supervqa.run import Run
from supervqa.train.distributed import ProcessGroup
from supervqa.train.loop import fit
from supervqa.train.trainer import top_answers
from tests.support import slow
from tests.tiny_data import CPU, SMALL, answers_of, as_run, tiny_data, trained
from tests.toy_graphs import toy_data


@pytest.fixture
def data():
    return tiny_data()


def test_a_resumed_run_equals_an_undisturbed_one_and_seeds_differ(data, tmp_path):
    class Crash(lightning.Callback):
        def __init__(self, step):
            self.step, self.epochs = step, set()

        def on_train_batch_end(self, trainer, *rest):
            self.epochs.add(trainer.current_epoch)
            if trainer.global_step == self.step:
                raise InterruptedError

    settings = PRESETS["default"].changed(SMALL)
    whole = trained(settings, data, tmp_path / "whole", device=CPU)
    with pytest.raises(InterruptedError):
        trained(settings, data, tmp_path / "cut", device=CPU, callbacks=[Crash(step=8)])
    resumed = trained(
        settings, data, tmp_path / "cut", device=CPU, callbacks=[watch := Crash(None)]
    )
    reseeded = trained(settings.changed(["seed=1"]), data, tmp_path / "reseeded", device=CPU)

    assert watch.epochs == {1, 2}
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not torch.equal(reseeded.regions.weight, whole.regions.weight)


def test_the_papers_schedule(data, tmp_path):
    rates = {}

    class Watch(lightning.Callback):
        def on_train_batch_start(self, trainer, *rest):
            rate = trainer.optimizers[0].param_groups[0]["lr"]
            rates.setdefault(trainer.current_epoch, set()).add(round(rate * 1e5, 6))

    settings = PRESETS["paper"].changed(["width=8", "heads=1", "iterations=1", "epochs=20"])
    trained(settings, data, tmp_path, callbacks=[Watch()])
    assert list(rates.values()) == [{2.5}, {5}, {7.5}, *[{10}] * 13, *[{2.5}] * 4]


def test_a_saved_run_answers_the_same_at_any_batch_size(data, tmp_path):
    settings = PRESETS["default"].changed(SMALL)
    run = as_run(trained(settings, data, tmp_path), settings)
    run.save(tmp_path)
    expected = answers_of(run, data[0])
    assert len(expected) == 81
    for size in (1, 4, 64):
        assert answers_of(Run.load(tmp_path), data[0], batch_size=size) == expected


def test_calibration_undoes_overconfidence():
    torch.manual_seed(0)
    odds = 2 * torch.randn(20_000)
    claimed, right = (2 * odds + 1).sigmoid(), torch.bernoulli(odds.sigmoid())

    calibration = Calibration.fitted(claimed, right)

    assert calibration == pytest.approx((0.5, -0.5), abs=0.05)
    assert calibration_error(calibration(claimed).tolist(), right.tolist()) < 0.02
    assert calibration_error([0.95, 0.95, 0.25, 0.25], [1, 0, 1, 0]) == pytest.approx(0.35)


@slow
def test_memory_levels_off_over_2000_steps_with_evaluations(tmp_path):
    examples, targets = tiny_data()
    changes = ["width=8", "heads=1", "iterations=0", "batch_size=1", "epochs=25", "precision=fp32"]
    settings = PRESETS["default"].changed(changes)
    run, seen = as_run(untrained(settings, examples, targets), settings), []

    class Watch(lightning.Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch in (4, 24):
                gc.collect()
                tensors = sum(type(each) is torch.Tensor for each in gc.get_objects())
                seen.append((tensors, psutil.Process().memory_info().rss))

    def evaluate():
        return len(run.predict(examples))

    fit(
        run.model,
        settings.training,
        examples,
        targets,
        tmp_path,
        callbacks=[Watch()],
        evaluate=evaluate,
    )

    (early_tensors, early_bytes), (late_tensors, late_bytes) = seen
    assert late_tensors <= early_tensors
    assert late_bytes - early_bytes < 30e6


def test_four_shards_answer_each_of_81_questions_once(monkeypatch):
    examples, targets = tiny_data()
    settings = PRESETS["default"].changed(SMALL)
    run, scored = (
        as_run(untrained(settings, examples, targets), settings),
        EvaluationSet(examples, [], []),
    )
    # Each shard returns its own part. test_export.py has real processes, which exchange them.
    monkeypatch.setattr(ProcessGroup, "gathered", lambda group, own: [own])
    shards = [top_answers(run, scored, ProcessGroup(rank, 4)) for rank in range(4)]
    texts, confidences = zip(*(each for shard in shards for each in shard), strict=True)
    expected = list(zip(*top_answers(run, scored, ProcessGroup()), strict=True))
    assert (len(texts), texts) == (81, expected[0])
    assert confidences == pytest.approx(expected[1], abs=1e-5)


def test_training_ends_with_the_best_epochs_average_and_resumes_to_the_same(tmp_path):
    class Watch(lightning.Callback):
        def __init__(self, crash=None):
            self.crash, self.weights = crash, []

        def on_train_batch_end(self, trainer, learner, *rest):
            self.weights.append(learner.model.classify.weight.detach().clone())
            if trainer.global_step == self.crash:
                raise InterruptedError

    def train(folder, watch, accuracies):
        model, evaluate = untrained(chosen, *data), iter(accuracies).__next__
        options = {"callbacks": [watch], "evaluate": evaluate, "device": torch.device("cpu")}
        fit(model, chosen.training, *data, tmp_path / folder, **options)
        return model.classify.weight

    _, *data, _, _ = toy_data(128, seed=0)
    chosen = NSM_PRESETS["paper"].changed(
        ["width=16", "steps=3", "dropout=0", "precision=fp32", "patience=2", "averaging=0.25"]
    )
    whole = train("whole", watch := Watch(), [10, 30, 20, 30, 99])
    with pytest.raises(InterruptedError):
        train("cut", Watch(crash=7), [10, 30, 20])

    average = watch.weights[0]
    for step, weights in enumerate(watch.weights[1:4], 2):
        average = torch.lerp(weights, average, min(0.25, step / (9 + step)))
    assert len(watch.weights) == 8
    torch.testing.assert_close(whole, average)
    assert train("cut", Watch(), [30, 99]).equal(whole)


def test_a_training_that_was_stopped_after_its_last_epoch_ends_with_the_average(data, tmp_path):
    config = PRESETS["default"].changed([*SMALL, "averaging=0.5"])
    whole, again = (trained(config, data, tmp_path, device=CPU).state_dict() for _ in range(2))
    torch.testing.assert_close(again, whole, rtol=0, atol=0)
