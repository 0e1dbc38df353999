"""A stored run outlives changes to the features and to the settings."""

from dataclasses import dataclass, fields, replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from supervqa.config import Config, SuperConfig
from supervqa.data.examples import PER_QUESTION, Examples
from supervqa.errors import SuperVqaError
from supervqa.models.factory import untrained
from supervqa.presets import NSM_PRESETS, PRESETS
from supervqa.run import Run
from supervqa.train.naming import run_folder
from tests.tiny_data import SMALL, VOCABULARY, tiny_data
from tests.toy_graphs import toy_data


def stored(config, vocabulary, examples, targets, folder):
    """With random weights, so that every feature matters."""
    model = untrained(config, examples, targets)
    with torch.no_grad():
        for each in model.parameters():
            each.add_(0.05 * torch.randn_like(each))
    names = examples.feature_names
    Run(model=model, config=config, vocabulary=vocabulary, feature_names=names, origin={}).save(
        folder
    )
    return Run.load(folder)


def outputs(run, examples):
    return [(each.answers, each.confidences) for each in run.predict(examples)]


def with_names(examples, kind, names):
    return replace(examples, feature_names={**examples.feature_names, kind: names})


@pytest.mark.parametrize(
    ("kind", "table"),
    [
        ("candidate", "candidate_features_QCX"),
        ("path", "path_features_QPY"),
        ("region", "descriptors_RNG"),
    ],
)
@settings(max_examples=3)
@given(chance=st.randoms(use_true_random=False))
def test_columns_may_be_reordered_and_added_but_not_removed(tmp_path, kind, table, chance):
    examples, targets = tiny_data()
    values = torch.rand(getattr(examples, table).shape)
    examples = replace(examples, **{table: values})
    run = stored(PRESETS["default"].changed(SMALL), VOCABULARY, examples, targets, tmp_path)
    names = [*examples.feature_names[kind], "new"]
    order = chance.sample(range(len(names)), len(names))
    columns = torch.cat([values, torch.rand_like(values[..., :1])], -1)[..., order]
    later = replace(with_names(examples, kind, [names[n] for n in order]), **{table: columns})

    assert outputs(run, later) == outputs(run, examples)
    assert outputs(run, replace(examples, **{table: values.flip(-1)})) != outputs(run, examples)
    with pytest.raises(SuperVqaError, match=f"{kind} feature {names[-2]!r}"):
        run.predict(with_names(examples, kind, [*names[:-2], "renamed"]))


def test_kinds_of_hop_may_be_renumbered(tmp_path):
    examples, targets = tiny_data()
    run = stored(PRESETS["default"].changed(SMALL), VOCABULARY, examples, targets, tmp_path)
    later = replace(examples, relations_QP2=torch.tensor([0, 2, 3, 1])[examples.relations_QP2])

    renamed = with_names(later, "hop", ["none", "third", "first", "second"])
    assert outputs(run, renamed) == outputs(run, examples) != outputs(run, later)


@pytest.mark.parametrize("preset", NSM_PRESETS)
def test_a_scene_graphs_properties_may_be_renumbered(tmp_path, preset):
    vocabulary, examples, targets, *_ = toy_data(8, seed=0)
    config = NSM_PRESETS[preset].changed(["width=16", "steps=2"])
    run = stored(config, vocabulary, examples, targets, tmp_path)
    graphs = replace(
        examples.graphs,
        term_properties_M=torch.tensor([1, 2, 0])[examples.graphs.term_properties_M],
        term_concepts_M=None,
        term_answers_M=None,
    )
    later = with_names(
        replace(examples, graphs=graphs), "property", ["relation", "object", "color"]
    )
    assert outputs(run, later) == outputs(run, examples)


def test_every_table_with_a_row_for_each_question_is_selected():
    shapes = {each.name: each.name.rpartition("_")[2] for each in fields(Examples)}
    assert sorted(PER_QUESTION) == sorted(name for name in shapes if shapes[name][0] == "Q")


def test_a_new_setting_renames_no_run(tmp_path):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Later(SuperConfig):
        depth: int = 3

    def name(model):
        return run_folder(tmp_path, "fvqa", "key", Config(model=model), None, bool).name

    assert name(SuperConfig(width=64)) == name(Later(width=64)) == "fvqa-seed0-93364eab"
    assert len({name(Later(width=64)), name(Later(width=64, depth=4)), name(Later())}) == 3
