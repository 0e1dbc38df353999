"""Each model's presets, and the variants that `kgvqa ablate` compares."""

from dataclasses import replace

from supervqa.config import ALL_PATHS, Config, NsmConfig, SuperConfig, TrainingConfig
from supervqa.errors import SuperVqaError

_FEWEST_STEPS_PER_EPOCH, _SMALLEST_BATCH = 16, 2
_MANY_QUESTIONS, _GENERATED = 20_000, 150_000

ABLATIONS = {
    "no-focal-context": "focal_context=false",
    "no-identity": "identity=false",
    "no-global-reduction": "global_reduction=false",
    "no-local-semantic": "local_semantic=false",
    "no-knowledge-module": "knowledge=false",
    "no-router": "router=none",
    "random-router": "router=random",
    "no-gating": "gating=false",
    "no-memory": "memory=false",
    "one-iteration": "iterations=1",
    "no-super": "iterations=0",
    "no-graph": "paths=0",
    "no-picture": "picture=false",
}

PRESETS = {
    "paper": Config(
        model=SuperConfig(
            dropout=0.25,
            question_residual=True,
            words_in_context=True,
            answer_bias=True,
            start="text",
        )
    ),
    "default": Config(
        model=SuperConfig(
            width=128,
            iterations=2,
            regions=28,
            paths=ALL_PATHS,
            heads=4,
            dropout=0.2,
            answer_head="evidence",
            text_model="large",
            merge_spellings=True,
        ),
        training=TrainingConfig(
            epochs=8,
            learning_rate=1.5e-3,
            weight_decay=0.05,
            schedule="cosine",
            loss="softmax",
            calibrate=True,
        ),
    ),
}

NSM_ABLATIONS = {
    "no-concepts": "concepts=false",
    "no-relations": "relations=false",
    "no-traversal": "steps=0",
    "one-step": "steps=1",
    "no-picture": "picture=false",
}

NSM_PRESETS = {
    "paper": Config(
        model=NsmConfig(start="text"),
        training=TrainingConfig(
            epochs=30,
            schedule="constant",
            loss="softmax",
            clipping=8.0,
            averaging=0.999,
            patience=3,
        ),
    ),
    "default": Config(
        model=NsmConfig(
            design="grounded", width=128, steps=5, dropout=0.1, generated=_GENERATED, answers=3129
        ),
        training=TrainingConfig(
            epochs=4,
            learning_rate=7e-4,
            weight_decay=0.05,
            schedule="cosine",
            loss="softmax",
            precision="fp32",
            calibrate=True,
            clipping=5.0,
        ),
    ),
}

# By the names in `--model`. A user's own model is trained as SUPER is.
_PRESETS = {SuperConfig.KIND: PRESETS, NsmConfig.KIND: NSM_PRESETS}
_ABLATIONS = {SuperConfig.KIND: ABLATIONS, NsmConfig.KIND: NSM_ABLATIONS}
BUILT_IN_MODELS = tuple(_PRESETS)


def for_size(config: Config, preset: str, questions: int) -> Config:
    """A preset, with the training that suits so many questions."""
    model, training = config.model, config.training
    if preset == "default":
        fitting = max(_SMALLEST_BATCH, questions // _FEWEST_STEPS_PER_EPOCH)
        training = replace(training, batch_size=min(training.batch_size, fitting))
    elif questions < _MANY_QUESTIONS:
        # The papers' rates suit data where one epoch has more updates than twenty have here.
        training = replace(training, epochs=8, learning_rate=4e-4, schedule="cosine")
        # It all but memorises so few questions, which makes it sure of wrong answers.
        training = replace(training, calibrate=True)
        if isinstance(model, NsmConfig):
            model = replace(model, generated=_GENERATED)
            training = replace(training, epochs=3, patience=0)
    return Config(model=model, training=training)


def preset_of(model: object, name: str) -> Config:
    presets = _PRESETS.get(str(model).lower(), PRESETS)
    if name not in presets:
        raise SuperVqaError(f"The preset must be {' or '.join(presets)}, not {name!r}.")
    return presets[name]


def ablations_of(model: object) -> dict[str, str]:
    return _ABLATIONS.get(str(model).lower(), ABLATIONS)
