"""What every model on PyTorch needs."""

from typing import Any

from supervqa.hardware import best_device, best_dtype

_FEWEST_TOKENS = 8


def weight_options() -> dict[str, Any]:
    """For `from_pretrained`."""
    return {"dtype": best_dtype(best_device()), "use_safetensors": True}


def frozen(model: Any) -> Any:
    return model.to(best_device()).eval().requires_grad_(False)


def require_words(tokenizer: Any) -> Any:
    """Without its file, a tokenizer loads all the same, and reads every word as unknown."""
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab()) < _FEWEST_TOKENS:
        raise ValueError("its tokenizer has no vocabulary")
    return tokenizer
