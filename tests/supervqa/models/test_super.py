from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from supervqa.config import Shapes, SuperConfig
from supervqa.data.batch import Batch, EvidenceBatch
from supervqa.data.examples import Examples, Targets
from supervqa.models.base import NEVER
from supervqa.models.factory import untrained
from supervqa.models.super.network import Super
from supervqa.presets import ABLATIONS, PRESETS
from tests.literal_super import literal_logits
from tests.tiny_data import tiny_data

E, N, L, K = 16, 5, 4, 3
A, C = 7, 4
SHAPES = Shapes(
    text_width=E,
    region_width=E + 3,
    path_width=E,
    answers=A,
    frequent_answers=3,
    candidate_features=5,
    path_features=2,
    neighbours=6,
    answers_each=2,
)
SMALL = {"width": 8, "heads": 2, "regions": N, "words": L}

readings = st.builds(
    SuperConfig,
    **{name: st.just(value) for name, value in SMALL.items()},
    iterations=st.sampled_from([2, 1, 3, 4, 0]),
    paths=st.sampled_from([K, K, 0]),
    scaled_attention=st.booleans(),
    scaled_agreement=st.booleans(),
    question_residual=st.booleans(),
    words_in_context=st.booleans(),
    answer_bias=st.booleans(),
    normalised_gates=st.booleans(),
    agreement_over=st.sampled_from(["regions", "modules"]),
    question_pooling=st.sampled_from(["mean", "sum"]),
    **dict.fromkeys(
        ["focal_context", "identity", "global_reduction", "knowledge", "gating", "memory"],
        st.sampled_from([True, True, False]),
    ),
    router=st.sampled_from(["learned", "learned", "none"]),
)


def lengths(least):
    row = st.tuples(st.integers(least, N), st.integers(least, L), st.integers(0, K))
    return st.lists(row, min_size=1, max_size=3)


def small_model(sizes, dtype=torch.float64):
    torch.manual_seed(0)
    model = Super(sizes, SHAPES)
    for name, buffer in model.head.named_buffers():
        values = torch.rand_like(buffer.float())
        buffer.copy_(values * A if "slots" in name else values / E**0.5)
    return model.to(dtype).eval()


def random_batch(rows, dtype=torch.float64):
    def vectors(*shape):
        return torch.randn(len(rows), *shape, dtype=dtype) / E**0.5

    regions, words, paths = torch.tensor(rows).T[..., None]
    return Batch(
        regions_BNF=vectors(N, SHAPES.region_width),
        real_regions_BN=torch.arange(N) < regions,
        words_BLE=vectors(L, E),
        real_words_BL=torch.arange(L) < words,
        question_BE=vectors(E),
        paths_BKE=vectors(K, E),
        real_paths_BK=torch.arange(K) < paths,
        evidence=EvidenceBatch(
            picture_B=torch.arange(len(rows)),
            topic_BE=vectors(E),
            candidates_BCE=vectors(C, E),
            real_candidates_BC=torch.arange(C) < regions,
            candidate_features_BCX=vectors(C, 5).abs(),
            confidence_BC=vectors(C).abs(),
            slots_BC=torch.tensor([2, A + 1, 2, 5]).expand(len(rows), C),
            ends_BP2=torch.randint(C, (len(rows), K, 2)) % regions.clamp(min=1)[..., None],
            relations_BP2=torch.randint(1, 35, (len(rows), K, 2))
            * (torch.arange(K) < paths)[..., None],
            path_features_BPY=vectors(K, 2),
            similarity_BL=vectors(A + C),
        ),
    )


def assert_equals_the_equations(sizes, rows, dtype, **tolerance):
    model, batch = small_model(sizes, dtype), random_batch(rows, dtype)
    weights = dict(model.named_parameters())
    inputs = zip(
        batch.regions_BNF, batch.words_BLE, batch.question_BE, batch.paths_BKE, rows, strict=True
    )
    literal = torch.stack(
        [literal_logits(weights, sizes, f[:n], w[:m], q, p[:k]) for f, w, q, p, (n, m, k) in inputs]
    )
    fast = model(batch)
    torch.testing.assert_close(fast, literal, **tolerance)
    direction = torch.randn_like(fast)
    gradients = (
        torch.autograd.grad(y, list(weights.values()), direction, materialize_grads=True)
        for y in (fast, literal)
    )
    torch.testing.assert_close(*gradients, **tolerance)


@settings(max_examples=40)
@given(readings, lengths(least=1))
def test_outputs_and_gradients_equal_the_literal_equations(sizes, rows):
    assert_equals_the_equations(sizes, rows, torch.float64)


def test_the_paper_preset_equals_the_equations_in_float32():
    sizes = replace(PRESETS["paper"].model, **SMALL)
    assert_equals_the_equations(sizes, [(N, L, K), (2, 1, 0)], torch.float32, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
@settings(max_examples=25)
@given(rows=lengths(least=0))
def test_padding_and_batch_mates_change_nothing(preset, rows):
    model, batch = small_model(replace(PRESETS[preset].model, **SMALL)), random_batch(rows)
    n, m, k = (max(count, 1) for count in rows[0])

    def first(tensors, cuts):
        return [
            (tensor[:1, :cut] if tensor.ndim > 1 else tensor[:1]).clone()
            for tensor, cut in zip(tensors, cuts, strict=True)
        ]

    evidence = EvidenceBatch(*first(batch.evidence, [1, E, n, n, n, n, n, k, k, k, A + n]))
    alone = model(Batch(*first(batch[:7], [n, n, m, m, E, k, k]), evidence))
    batch.regions_BNF[~batch.real_regions_BN] = torch.nan
    batch.words_BLE[~batch.real_words_BL] = torch.nan
    batch.paths_BKE[~batch.real_paths_BK] = torch.nan
    batch.evidence.candidates_BCE[~batch.evidence.real_candidates_BC] = torch.nan

    logits = model(batch)

    assert logits.isfinite().all()
    torch.testing.assert_close(logits[:1, : alone.shape[1]], alone)
    assert (logits[0, alone.shape[1] :] == NEVER).all()


@given(rows=lengths(least=1))
def test_a_path_only_adds_to_the_candidates_that_it_names(rows):
    model = small_model(replace(PRESETS["default"].model, **SMALL))
    batch = random_batch([(N, L, K), *rows])
    before = model(batch)[0]
    named = batch.evidence.slots_BC[0, batch.evidence.ends_BP2[0, 0]]

    batch.evidence.relations_BP2[0, 0] = 0
    after = model(batch)[0]

    assert (after[named] <= before[named]).all()
    others = [slot for slot in (2, 5, A + 1) if slot not in named]
    assert after[others].equal(before[others])


@pytest.mark.parametrize("name", [name for name in ABLATIONS if name != "no-picture"])
def test_each_ablation_changes_the_answer_scores(name):
    settings = PRESETS["default"].changed([f"{key}={value}" for key, value in SMALL.items()])
    full, ablated = (
        small_model(each.model) for each in (settings, settings.changed([ABLATIONS[name]]))
    )
    weights, shapes = full.state_dict(), ablated.state_dict()
    shared = {key: weights[key] for key in shapes if weights[key].shape == shapes[key].shape}
    ablated.load_state_dict(shared, strict=False)
    batch = random_batch([(N, L, K)])
    assert not torch.allclose(ablated(batch), full(batch))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("bf16", [False, True])
def test_every_parameter_gets_a_finite_gradient(preset, bf16):
    model = small_model(replace(PRESETS[preset].model, **SMALL), torch.float32).train()
    with torch.autocast("cpu", enabled=bf16):
        logits = model(random_batch([(N, L, K), (0, 0, 0), (2, 2, 2)], torch.float32))
    logits[logits > NEVER].float().square().sum().backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.any(), name


def test_the_paper_preset_has_the_papers_sizes():
    sizes, training = PRESETS["paper"].model, PRESETS["paper"].training
    assert (sizes.regions, sizes.words, sizes.paths) == (36, 15, 10)
    assert (sizes.width, sizes.iterations, sizes.answer_head) == (512, 8, "classifier")
    assert (training.batch_size, training.loss, training.weight_decay) == (64, "binary", 0)


@pytest.mark.parametrize(("width", "text_width"), [(96, 64), (64, 96)])
def test_from_text_an_untrained_model_names_what_it_sees(width, text_width):
    """Chance is 1 in 50. All texts share a direction, as those of real text models do."""
    torch.manual_seed(0)
    vectors = F.normalize(torch.randn(52, text_width) + 0.5, dim=1)
    rows = torch.arange(50)
    examples = Examples(
        texts=[""] * 52,
        vectors_TE=vectors,
        path_vectors_VW=vectors,
        labels_RN=1 + rows[:, None],
        descriptors_RNG=torch.zeros(50, 1, 2),
        picture_Q=rows,
        question_Q=torch.full((50,), 51),
        words_QL=torch.full((50, 1), 51),
        paths_QK=torch.zeros(50, 1, dtype=torch.long),
    )
    targets = Targets(
        answers_AE=vectors[1:51],
        frequent_answers=50,
        slot_QS=rows[:, None],
        score_QS=torch.ones(50, 1),
    )

    def named(start):
        sizes = PRESETS["paper"].changed([f"width={width}", f"start={start}"])
        model = untrained(sizes, examples, targets).eval()
        return (model(examples.batch(rows)).argmax(1) == rows).sum()

    assert named("random") <= 5 < 45 <= named("text")


def test_from_matching_an_untrained_model_reads_the_region_that_is_named():
    """Each picture has six things in six colours, so without the name, chance is 1 in 6."""
    torch.manual_seed(0)
    colours, names = F.normalize(torch.randn(2, 30, 256), dim=-1)
    colours, names = (each + F.normalize(torch.ones(256), dim=0) / 2 for each in (colours, names))
    painted, things = torch.rand(2, 200, 30).argsort()[..., :6]
    regions, asked = colours[painted] + names[things], torch.randint(6, (200, 1))
    vectors = F.normalize(torch.cat([torch.zeros(1, 256), names, regions.flatten(0, 1)]))
    rows, words = torch.arange(200), 1 + things.gather(1, asked)
    examples = Examples(
        texts=[""] * len(vectors),
        vectors_TE=vectors,
        path_vectors_VW=vectors,
        labels_RN=31 + torch.arange(1200).view(200, 6),
        descriptors_RNG=torch.zeros(200, 6, 2),
        picture_Q=rows,
        question_Q=words[:, 0],
        words_QL=words,
        paths_QK=torch.zeros(200, 0, dtype=torch.long),
    )
    targets = Targets(
        answers_AE=F.normalize(colours),
        frequent_answers=30,
        slot_QS=painted.gather(1, asked),
        score_QS=torch.ones(200, 1),
    )

    def right(*changes):
        plain = "width=256", "iterations=2", "paths=0", "answer_bias=false"
        model = untrained(PRESETS["paper"].changed([*plain, *changes]), examples, targets).eval()
        return (model(examples.batch(rows)).argmax(1) == targets.slot_QS[:, 0]).float().mean()

    assert right("start=matching") > 0.5
    assert max(right("start=text"), right("start=matching", "iterations=0")) < 0.25


@pytest.mark.parametrize("change", ABLATIONS.values())
def test_every_ablation_can_start_from_matching(change):
    examples, targets = tiny_data()
    settings = PRESETS["paper"].changed(["width=16", "start=matching", change])
    assert untrained(settings, examples, targets)(examples.batch(torch.arange(4))).isfinite().all()


def test_the_answers_bias_starts_at_their_frequency():
    examples, targets = tiny_data()
    model = untrained(PRESETS["paper"].changed(["width=16"]), examples, targets)
    shares = [(targets.slot_QS == slot).float().mean().item() for slot in range(4)]
    assert model.head.classify.bias.sigmoid().tolist() == pytest.approx(shares, abs=0.01)
