"""Fit how photos are matched to examples, and write kgvqa/vision/recognition.json.

It uses grocery's examples and web-shop pictures, and never its test photos. Each episode is a
catalogue of some of the products with a few examples each. It is shown their other examples,
those of the products left out, and COCO photos. Other catalogues are of a few COCO photos, and are
shown only photos of other things. They teach what is plainly unrelated, outside a grocery too.
"""

import json
import random
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax
from sklearn.linear_model import LogisticRegression

from benchmarks.coco_subjects import labelled
from benchmarks.conditional_logit import fit
from ingest.example_photos import photos_of_folder
from ingest.photos import open_photo
from kgvqa.pretrained.model_names import identity, in_float
from kgvqa.vision.example_index import (
    EXAMPLE_ROWS,
    FITTED,
    NAME,
    PATCHES,
    ExampleIndex,
    known_features,
)
from kgvqa.vision.extraction import Extractor
from kgvqa.vision.recognition import example_vectors

EPISODES, MIXED_EPISODES, QUERIES = 400, 400, 36
SHOTS = [0], [0], [1], [2], [3], [4], [4], [4], [0, 1, 2, 4]
"""How many examples a thing may have. With none, it has the web shop's picture."""
FALSE_MATCHES = 0.09
ODDS_OF_UNRELATED = 20
"""Only at these is a photo set aside. At even odds, a tenth of shop pictures' matches would be."""
UNKNOWN_SHARE, UNRELATED = 1 / 3, 4
PART_NUMBERS = [
    f"{letters}-{number}" for letters in ("TW", "SKU", "M") for number in (20, 417, 9001)
]


GIVEN_NAMES = ["Rex", "Front desk", "Old faithful", *PART_NUMBERS]
UNRELATED_THING = "from COCO"


class Case(NamedTuple):
    features_KF: np.ndarray
    is_right: list[bool]
    thing: str | None
    """None for a product that was left out."""
    is_usual: bool
    """Its catalogue has dozens of things, with as many examples as can be spared."""


def vectors(path):
    """Those of an example, without the name's."""
    [stored] = example_vectors(Extractor.chosen(), [open_photo(path).image], ["thing"])
    return (
        np.frombuffer(stored, np.float16).reshape(len(EXAMPLE_ROWS), -1)[:NAME].astype(np.float32)
    )


def by_thing(folder):
    found = {}
    for photo in photos_of_folder(folder):
        found.setdefault(photo.thing, []).append(vectors(photo.photo))
    return found


def episode(chance, shots, phone, shop, unrelated, names):
    """The index, and appearances with the thing that each is."""
    things = chance.sample(sorted(phone), chance.choice([1, 3, 10, 36, 36, 36, 45]))
    has_codes, owners, rows, known = chance.random() < 0.25, [], [], []
    for thing in things:
        photos, count = chance.sample(phone[thing], 5), chance.choice(shots)
        name = names[chance.choice(PART_NUMBERS) if has_codes else thing]
        rows += [np.vstack([each, name]) for each in photos[:count] or shop[thing]]
        owners += [thing] * max(count, 1)
        known += [(each, thing) for each in photos[count:]]
    others = [(each, None) for thing in phone if thing not in things for each in phone[thing]]
    asked = chance.sample(known, min(len(known), round(QUERIES * (1 - UNKNOWN_SHARE))))
    asked += chance.sample(others, round(len(asked) * UNKNOWN_SHARE / (1 - UNKNOWN_SHARE)))
    asked += [(each, UNRELATED_THING) for each in chance.sample(unrelated, UNRELATED)]
    return ExampleIndex(owners, np.stack(rows)), asked


def unrelated_cases(chance, subjects, products):
    """`subjects` has COCO's appearances, each with the names that it may go by."""
    texts = [*GIVEN_NAMES, *sorted({words[0] for _, words in subjects})]
    names = dict(zip(texts, Extractor.chosen().word_vectors(texts), strict=True))
    for _ in range(MIXED_EPISODES):
        own = chance.sample(subjects, chance.choice([1, 1, 2, 3, 6, 12]))
        rows = [
            np.vstack([each, names[chance.choice([words[0], chance.choice(GIVEN_NAMES)])]])
            for each, words in own
        ]
        index = ExampleIndex(list(map(str, range(len(own)))), np.stack(rows))
        taken = {word for _, words in own for word in words}
        others = [each for each, words in subjects if taken.isdisjoint(words)]
        for each in chance.sample(others, 6) + chance.sample(products, 2):
            yield index.shortlist(each).features_KF


def cases_of(data):
    phone, shop = (by_thing(data / "grocery" / part) for part in ("examples", "iconic"))
    subjects = [(vectors(photo), words) for photo, words in labelled(data, "tuning")]
    unrelated = [each for each, _ in subjects]
    texts, chance, cases = [*phone, *PART_NUMBERS], random.Random(0), []
    names = dict(zip(texts, Extractor.chosen().word_vectors(texts), strict=True))
    for _ in range(EPISODES):
        shots = chance.choice(SHOTS)
        index, asked = episode(chance, shots, phone, shop, unrelated, names)
        is_usual = len(index.things) > 30 and shots == [4]
        for each, thing in asked:
            listed = index.shortlist(each)
            is_right = [index.things[n] == thing for n in listed.things_K]
            cases.append(Case(listed.features_KF, is_right, thing, is_usual))
    products = [each for photos in phone.values() for each in photos]
    return cases, list(unrelated_cases(chance, subjects, products)), np.mean(unrelated, 0)[PATCHES]


def logistic(features_BF, targets_B):
    model = LogisticRegression(alpha=1e-3, fit_intercept=False, max_iter=500)
    return model.fit(features_BF, targets_B).coef_[0]


def main(data):
    cases, unrelated, background_V = cases_of(data)
    weights_F = fit([each[:2] for each in cases if any(each.is_right)], penalty=1e-3)
    shares = [softmax(each.features_KF @ weights_F) for each in cases]
    features_BF = np.array(list(map(known_features, (x.features_KF for x in cases), shares)))
    is_known_B = np.array([any(each.is_right) for each in cases])
    is_coco_B = np.array([each.thing == UNRELATED_THING for each in cases])
    known_F = logistic(features_BF, is_known_B)
    # Its constant is then moved until few of the products left out are named with confidence.
    needed_B = logit(np.minimum(0.5 / np.array(list(map(max, shares))), 0.999))
    is_left_out_B = np.array([each.thing is None and each.is_usual for each in cases])
    known_F[0] -= np.quantile((features_BF @ known_F - needed_B)[is_left_out_B], 1 - FALSE_MATCHES)
    plain_B = is_known_B | is_coco_B
    unrelated_UF = np.array([known_features(x, softmax(x @ weights_F)) for x in unrelated])
    related_F = logistic(
        np.vstack([features_BF[plain_B], unrelated_UF]),
        np.pad(is_known_B[plain_B], (0, len(unrelated))),
    )
    related_F[0] += np.log(ODDS_OF_UNRELATED)
    numbers = {
        "thing": weights_F,
        "known": known_F,
        "related": related_F,
        "background": background_V,
    }
    fitted = {name: each.astype(float).round(4).tolist() for name, each in numbers.items()}
    model = identity(in_float(Extractor.chosen().embedder))
    FITTED.write_text(json.dumps({"model": model, **fitted}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
