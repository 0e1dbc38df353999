"""The arithmetic of recognition, against plain formulas. No model takes part."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor
from scipy.spatial.distance import cdist

from kgvqa.vision import example_metric
from kgvqa.vision.colours import COLOURS, colour_share
from kgvqa.vision.example_index import ExampleIndex, unit
from kgvqa.vision.localisation import likely_regions


def test_distances_are_mahalanobis_by_the_shrunk_covariance():
    chance = np.random.default_rng(0)
    views, owners, queries = (
        chance.normal(size=(9, 2, 30)),
        np.arange(9) % 3,
        chance.normal(size=(4, 30)),
    )
    means = np.stack([views[owners == n].mean((0, 1)) for n in range(3)])
    residuals = (views - means[owners, None]).reshape(-1, 30)
    scatter = residuals.T @ residuals
    covariance = np.eye(30) + scatter / (example_metric._SHRINKAGE * scatter.trace())
    expected = cdist(queries, means, "mahalanobis", VI=np.linalg.inv(covariance)) ** 2 / (1 + 1 / 3)

    metric = example_metric.ExampleMetric(views, owners)

    assert metric.distances(metric.whitened(queries)) == pytest.approx(expected, rel=1e-3)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.floats(0, 0.5))
def test_any_catalogue_knows_its_own_examples(counts, noise):
    chance, owners = np.random.default_rng(0), np.repeat(range(len(counts)), counts)
    looks = chance.normal(size=(len(counts), 1, 64))[owners]
    examples = unit(looks + noise * chance.normal(size=(len(owners), 6, 64))).astype(np.float16)
    index = ExampleIndex([f"thing {n}" for n in owners], examples)

    things, probabilities, nearest = index.ranked(examples[-1, :3].astype(np.float32))

    assert things[0] == f"thing {owners[-1]}" == f"thing {owners[nearest]}"
    assert probabilities == sorted(probabilities, reverse=True) and 0 <= sum(probabilities) < 1.001
    assert not index.confusions(index.things, 5)


@given(
    st.sampled_from([x for x in combinations(range(15), 2) if 3 <= x[1] - x[0] <= 9]),
    st.integers(0, 9),
)
def test_a_planted_rectangle_is_found(columns, top):
    patches = np.zeros((14, 14, 2), np.float32)
    patches[top : top + 4, slice(*columns), 1] = 0.5
    [box] = likely_regions(patches.reshape(-1, 2), np.eye(2, dtype=np.float32))
    assert np.multiply(box, 14) == pytest.approx([columns[0], top, columns[1], top + 4])


@pytest.mark.parametrize("name", sorted(COLOURS.keys() - {"gray", "brown"} | {"saddlebrown"}))
def test_the_css_colours_have_their_names(name):
    image = Image.new("RGB", (8, 8), ImageColor.getrgb(name))
    found = {colour for colour in COLOURS if colour_share(image, colour)} - {"gray"}
    assert found == {name.removeprefix("saddle")}
