from dataclasses import replace

import lightning
import pytest
import torch

from supervqa.answers import Answer, Vocabulary
from supervqa.calibration import Calibration
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples
from supervqa.metrics import FVQA_RULE, calibration_error
from supervqa.run import Run
from supervqa.settings import PRESETS
from supervqa.training import fit

SMALL = ["width=16", "heads=2", "iterations=2", "epochs=3", "batch_size=16", "learning_rate=0.01"]
ANSWERS = [Answer(name, name) for name in "abcd"]
VOCABULARY = Vocabulary(ANSWERS, 4, {}, FVQA_RULE)
GPU = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
)
CPU = torch.device("cpu")


@pytest.fixture
def data():
    """The answer is in the first path, and nowhere else."""
    torch.manual_seed(1)
    vectors = torch.nn.functional.normalize(torch.randn(12, 16), dim=-1)
    vectors[0] = 0
    answer = torch.randint(4, (81, 1))
    examples = Examples(
        texts=["", *"abcd", *"vwxyz12"],
        vectors_TE=vectors.half(),
        path_vectors_VW=vectors.half(),
        labels_RN=torch.tensor([[5, 6, 7], [8, 0, 0]]),
        descriptors_RNG=torch.rand(2, 3, 2).half(),
        picture_Q=torch.randint(2, (81,)),
        question_Q=torch.full((81,), 9),
        words_QL=torch.tensor([[10, 11, 0], [11, 0, 0], [9, 10, 11]]).repeat(27, 1),
        paths_QK=torch.cat([answer + 1, 0 * answer], 1),
        topic_Q=torch.full((81,), 10),
        candidates_QC=torch.cat([0 * answer + 5, answer + 1], 1),
        candidate_clues_QCX=torch.eye(2, 4).expand(81, 2, 4),
        ends_QP2=torch.tensor([1, 0]).expand(81, 1, 2),
        relations_QP2=torch.tensor([0, 3]).expand(81, 1, 2),
        path_clues_QPY=torch.ones(81, 1, 2),
    )
    references = [[ANSWERS[index]] for index in answer.flatten()]
    examples = VOCABULARY.placed(examples)
    targets = VOCABULARY.targets(references, examples, lambda _: vectors[1:5])
    return VOCABULARY.record.noted(examples), targets


def as_run(model, settings, data):
    return Run(model=model, settings=settings, vocabulary=VOCABULARY, origin={})


def answers_of(run, examples, **options):
    examples = replace(examples, candidate_clues_QCX=examples.candidate_clues_QCX[..., :4])
    return [prediction.answers for prediction in run.predict(examples, **options)]


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_model_learns_from_its_knowledge(data, tmp_path, preset, device):
    settings = PRESETS[preset].changed([*SMALL, "epochs=20"])
    model = fit(settings, *data, tmp_path, device=torch.device(device))
    predicted = [best[0] for best in answers_of(as_run(model, settings, data), data[0])]
    assert predicted == [ANSWERS[index] for index in data[1].slot_QS.flatten()]


def test_a_resumed_run_equals_an_undisturbed_one_and_seeds_differ(data, tmp_path):
    class Crash(lightning.Callback):
        def __init__(self, step):
            self.step, self.epochs = step, set()

        def on_train_batch_end(self, trainer, *rest):
            self.epochs.add(trainer.current_epoch)
            if trainer.global_step == self.step:
                raise InterruptedError

    settings = PRESETS["default"].changed(SMALL)
    whole = fit(settings, *data, tmp_path / "whole", device=CPU)
    with pytest.raises(InterruptedError):
        fit(settings, *data, tmp_path / "cut", device=CPU, callbacks=[Crash(step=8)])
    resumed = fit(settings, *data, tmp_path / "cut", device=CPU, callbacks=[watch := Crash(None)])
    reseeded = fit(settings.changed(["seed=1"]), *data, tmp_path / "reseeded", device=CPU)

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
    fit(settings, *data, tmp_path, callbacks=[Watch()])
    assert list(rates.values()) == [{2.5}, {5}, {7.5}, *[{10}] * 13, *[{2.5}] * 4]


def test_a_saved_run_answers_the_same_at_any_batch_size(data, tmp_path):
    settings = PRESETS["default"].changed(SMALL)
    run = as_run(fit(settings, *data, tmp_path), settings, data)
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
