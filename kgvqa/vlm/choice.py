"""Which vision-language model the environment names, and what that is known to have learnt from."""

import os

from kgvqa.pretrained import model_names
from kgvqa.vlm.interface import VisionLanguageModel
from kgvqa.vlm.local import LocalModel
from kgvqa.vlm.served import ServedModel

# VQA-CP deals out VQA v2's train and val anew, and Visual7W is a part of Visual Genome.
_OF_VQA = {"vqa2": {"train"}, "vqacp2": {"train", "test"}}
_TRAINING_QUESTIONS = {
    # The Cauldron (Laurençon et al., 2024) has the training splits of these.
    "smolvlm": _OF_VQA | {name: {"train"} for name in ("okvqa", "aokvqa", "aokvqa-mc", "visual7w")},
    # It is reported to have learnt VQA v2 and Visual Genome. To be safe, that means every split.
    "blip-vqa": _OF_VQA | {"vqa2": {"train", "val"}, "visual7w": {"train", "val", "test"}},
}


def chosen_model(cache_texts: bool = False) -> VisionLanguageModel | None:
    name = os.environ.get("KGVQA_VLM", "").strip()
    if name.lower() == "none":
        return None
    if url := os.environ.get("KGVQA_VLM_URL", "").strip():
        return ServedModel(url, name or None)
    return LocalModel(model_names.vlm(), cache_texts)


def learnt_splits(model: str, dataset: str) -> set[str] | None:
    """Those whose questions the model was trained on, or None if that is not known of it."""
    known = (each for family, each in _TRAINING_QUESTIONS.items() if family in model.lower())
    return next((each.get(dataset, set()) for each in known), None)
