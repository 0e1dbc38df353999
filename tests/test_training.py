import lightning
import pytest
import torch

from supervqa.calibration import Calibration
from supervqa.errors import SuperVqaError
from supervqa.metrics import calibration_error
from supervqa.presets import PRESETS
from supervqa.run import Run
from tests.tiny_data import CPU, SMALL, answers_of, as_run, tiny_data, trained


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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("width=0", "width must be a whole number, above zero"),
        ("width=30", "multiple of heads"),
        ("epochs=1.5", "whole number"),
        ("dropout=1", "below 1"),
        ("learning_rate=nan", "must be a number"),
        ("schedule=steep", "one of paper, cosine"),
        ("scaled_attention=1", "true or false"),
        ("colour=red", "The names are: width"),
    ],
)
def test_a_bad_setting_is_named(change, cause):
    with pytest.raises(SuperVqaError, match=cause):
        PRESETS["default"].changed([change])
