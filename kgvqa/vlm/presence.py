"""Whether a thing is in a photo, by asking the model."""

from scipy.special import expit

from kgvqa.vlm.interface import Prompt, VisionLanguageModel


def presence(model: VisionLanguageModel, prompt: Prompt, thing: str) -> float:
    """The probability of yes against no."""
    asked = Prompt(prompt.photo, f"Is there any {thing} in this image?", prompt.box)
    if scores := model.score(asked, ["yes", "no"]):
        return float(expit(scores[0] - scores[1]))
    return float(next(iter(model.propose(asked))).lower().strip('*" ').startswith("yes"))
