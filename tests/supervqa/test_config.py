import pytest

from supervqa.config import Config
from supervqa.errors import SuperVqaError
from supervqa.presets import PRESETS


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


def test_settings_of_format_1_keep_their_meaning():
    for preset, expected in {"default": (64, 7), "paper": (7, 7)}.items():
        stored = PRESETS[preset].changed(["paths=7"]).to_json()
        for newer in ("module_paths", "start", "answer_bias", "question_residual"):
            del stored["model"][newer]
        sizes = Config.from_json(stored).model
        assert (sizes.paths, sizes.attended_paths) == expected
        assert (sizes.start, sizes.answer_bias, sizes.question_residual) == ("random", False, False)
