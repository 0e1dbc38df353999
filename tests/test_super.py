from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from supervqa.batch import Batch
from supervqa.settings import PRESETS, ModelSettings, Shapes
from supervqa.super.network import Super
from tests.literal_super import literal_logits

E, N, L, K = 16, 5, 4, 3
SHAPES = Shapes(text_width=E, region_width=E + 3, answers=7)
SMALL = {"width": 8, "heads": 2, "regions": N, "words": L}

readings = st.builds(
    ModelSettings,
    **{name: st.just(value) for name, value in SMALL.items()},
    iterations=st.integers(1, 4),
    paths=st.sampled_from([K, K, 0]),
    scaled_attention=st.booleans(),
    scaled_agreement=st.booleans(),
    normalised_gates=st.booleans(),
    agreement_over=st.sampled_from(["regions", "modules"]),
    question_pooling=st.sampled_from(["mean", "sum"]),
)


def lengths(least):
    row = st.tuples(st.integers(least, N), st.integers(least, L), st.integers(0, K))
    return st.lists(row, min_size=1, max_size=3)


def small_model(sizes, dtype=torch.float64):
    torch.manual_seed(0)
    model = Super(sizes, SHAPES)
    model.set_answer_vectors(torch.randn(SHAPES.answers, E) / E**0.5)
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
        path_concepts_BK2E=vectors(K, 2, E),
    )


def assert_equals_the_equations(sizes, rows, dtype, **tolerance):
    model, batch = small_model(sizes, dtype), random_batch(rows, dtype)
    weights = dict(model.named_parameters())
    inputs = zip(batch.regions_BNF, batch.words_BLE, batch.paths_BKE, rows, strict=True)
    literal = torch.stack(
        [literal_logits(weights, sizes, f[:n], w[:m], p[:k]) for f, w, p, (n, m, k) in inputs]
    )
    fast = model(batch)
    torch.testing.assert_close(fast, literal, **tolerance)
    direction = torch.randn_like(fast)
    gradients = (torch.autograd.grad(y, list(weights.values()), direction) for y in (fast, literal))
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
    cuts = [n, n, m, m, E, k, k, k]
    alone = Batch(*(tensor[:1, :cut].clone() for tensor, cut in zip(batch, cuts, strict=True)))
    batch.regions_BNF[~batch.real_regions_BN] = torch.nan
    batch.words_BLE[~batch.real_words_BL] = torch.nan
    batch.paths_BKE[~batch.real_paths_BK] = torch.nan
    batch.path_concepts_BK2E[~batch.real_paths_BK] = torch.nan

    logits = model(batch)

    assert logits.isfinite().all()
    torch.testing.assert_close(logits[:1], model(alone))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("bf16", [False, True])
def test_every_parameter_gets_a_finite_gradient(preset, bf16):
    model = small_model(replace(PRESETS[preset].model, **SMALL), torch.float32).train()
    with torch.autocast("cpu", enabled=bf16):
        logits = model(random_batch([(N, L, K), (0, 0, 0), (2, 2, 2)], torch.float32))
    logits.float().square().sum().backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert parameter.grad.any(), name


def test_the_paper_preset_has_the_papers_sizes():
    sizes, training = PRESETS["paper"].model, PRESETS["paper"].training
    assert (sizes.regions, sizes.words, sizes.paths) == (36, 15, 10)
    assert (sizes.width, sizes.iterations, sizes.answer_head) == (512, 8, "classifier")
    assert (training.batch_size, training.loss, training.weight_decay) == (64, "binary", 0)
