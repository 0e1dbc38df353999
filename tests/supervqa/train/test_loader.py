"""An epoch's batches."""

import gc
import os
from dataclasses import replace

import psutil
import torch
from hypothesis import given
from hypothesis import strategies as st

from supervqa.data.feature_store import FeatureStore
from supervqa.train.loader import Loader
from tests.support import slow
from tests.tiny_data import CPU, tiny_data


def epoch_memory(path, workers):
    """The peak of the proportional set size in an epoch over a store of 1 GB, in bytes."""
    (examples, targets), pictures = tiny_data(), 6800
    rows = 1 + torch.arange(36 * pictures).view(-1, 36)
    examples = replace(
        examples.select([0] * pictures),
        picture_Q=torch.arange(pictures),
        labels_RN=None,
        descriptors_RNG=None,
        feature_rows_RN=rows,
        features=FeatureStore(path, 1 + rows.numel(), 2048),
    )
    os.truncate(path, examples.features.nbytes)
    slots, scores = (each[:1].expand(pictures, -1) for each in (targets.slot_QS, targets.score_QS))
    loader = Loader(
        examples, replace(targets, slot_QS=slots, score_QS=scores), 16, CPU, workers=workers
    )
    process = psutil.Process()
    gc.collect()
    before = process.memory_full_info().pss
    return max(process.memory_full_info().pss for n, _ in enumerate(loader) if n % 40 == 0) - before


@given(count=st.integers(1, 81), size=st.integers(1, 20), seed=st.integers(0, 99))
def test_an_epoch_has_each_question_once(count, size, seed):
    examples, targets = tiny_data()
    numbered = replace(targets, slot_QS=torch.arange(81)[:, None])
    loader = Loader(examples.select(range(count)), numbered, size, CPU)
    loader.seed = seed
    rows = torch.cat([step.slots_BS[step.weights_B > 0, 0] for step in loader])
    assert sorted(rows.tolist()) == list(range(count))


def test_pictures_with_few_regions_are_batched_together():
    steps = list(Loader(*tiny_data(), 9, CPU))
    assert sum(not step.batch.real_regions_BN.all() for step in steps) <= 2


@slow
def test_workers_add_little_memory_to_an_epoch_over_a_gigabyte(tmp_path):
    (store := tmp_path / "store.f16").touch()
    assert max(epoch_memory(store, workers) for workers in (0, 4)) < 250e6
