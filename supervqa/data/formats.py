"""The version of stored runs and prepared folders, and reading the earlier ones."""

import re
from pathlib import Path
from typing import Any

from supervqa.errors import SuperVqaError

FORMAT = 3

_RENAMED_IN_3 = {
    "aids": "artifacts",
    "clues": "features",
    "exam": "evaluation_set",
    "lesson": "training_set",
    "likeness": "similarity",
    "answer_looks": "answer_vectors",
    "looks_matter": "similarity_gate",
    "looks": "picture_vectors",
    "marks": "credits",
    "precedents": "neighbours",
    "record": "statistics",
    "sibling": "calibration_set",
    "weigher": "scorer",
}
_OLD_NAME = re.compile(rf"(?<![a-z])({'|'.join(_RENAMED_IN_3)})(?![a-z])")

_RELATIONS_BEFORE_3 = """usedfor capableof atlocation isa partof madeof hasproperty
    receivesaction createdby desires causes hassubevent notcapableof
    notdesires antonym hascontext relatedto other"""
FEATURES_BEFORE_3 = {
    "candidate": """confidence is_object is_scene in_caption log_count size seen named
        question_similarity topic_similarity seen_topic_similarity seen_behind_most_similar
        seen_and_chooses seen_and_names_a_class seen_and_points seen_and_asks_about
        seen_and_names_one named_and_asks_about caption_question_similarity
        caption_topic_similarity log_pictures log_wins log_win_rate""".split(),
    "path": """score behind_best two_hops log_weight entity_is_head vague relation_asked fact_asked
        asks_about middle_named entity_named entity_confidence entity_size start_topic_similarity
        middle_topic_similarity entity_topic_similarity relation_question_similarity
        fact_question_similarity fact_topic_similarity""".split(),
    "region": """is_object is_scene is_caption confidence is_scored has_box x1 y1 x2 y2 size
        log_count is_first""".split(),
    "hop": [
        "none",
        *(f"{name} {way}" for name in _RELATIONS_BEFORE_3.split() for way in ("back", "forward")),
    ],
    "property": """object color material size height length thickness shape pattern pose activity
        sport age expression opening fullness cleanliness wetness brightness weather ground texture
        preparation place horizontal_position vertical_position quality relation""".split(),
}
"""Earlier formats knew their features only by position."""


def require_readable(stored: dict[str, Any], folder: Path) -> None:
    if stored["format"] > FORMAT:
        raise SuperVqaError(f"{folder} was written by a newer kgvqa. Upgrade kgvqa.")


def renamed(stored: dict[str, Any]) -> dict[str, Any]:
    """With the keys of format 3."""
    return {_OLD_NAME.sub(lambda old: _RENAMED_IN_3[old[0]], k): x for k, x in stored.items()}


def upgraded_vocabulary(stored: dict[str, Any]) -> dict[str, Any]:
    concepts = [(text, FEATURES_BEFORE_3["property"][kind]) for text, kind in stored["concepts"]]
    return renamed(stored) | {"concepts": concepts}


def upgraded_prepared(stored: dict[str, Any]) -> dict[str, Any]:
    """The description of a prepared folder, or of one of its sets."""
    stored = renamed(stored)
    for part in ("training_set", "calibration_set", "evaluation_set", "held_out", "pretraining"):
        if stored.get(part):
            stored[part] = upgraded_prepared(stored[part])
    if "examples" in stored:
        stored["examples"] = renamed(stored["examples"]) | {"feature_names": FEATURES_BEFORE_3}
    if "vocabulary" in stored:
        stored["vocabulary"] = upgraded_vocabulary(stored["vocabulary"])
    return stored
