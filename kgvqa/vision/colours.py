"""How much of a picture has one of the basic colours."""

import numpy as np
from PIL.Image import Image

_ANY, _VIVID, _PALE = (0, 1), (0.3, 1), (0, 0.2)
# Hue in degrees, saturation and value.
COLOURS = {
    "red": ((-20, 12), (0.45, 1), (0.25, 1)),
    "orange": ((12, 40), (0.55, 1), (0.6, 1)),
    "brown": ((8, 45), _VIVID, (0.15, 0.65)),
    "yellow": ((40, 68), (0.4, 1), (0.5, 1)),
    "green": ((68, 170), (0.2, 1), (0.15, 1)),
    "blue": ((180, 255), _VIVID, (0.2, 1)),
    "purple": ((255, 315), (0.2, 1), (0.2, 1)),
    "pink": ((-50, 5), (0.15, 0.65), (0.6, 1)),
    "white": ((0, 360), _PALE, (0.7, 1)),
    "grey": ((0, 360), _PALE, (0.25, 0.7)),
    "black": ((0, 360), _ANY, (0, 0.25)),
}
COLOURS["gray"] = COLOURS["grey"]


def colour_share(image: Image, colour: str) -> float:
    """In its middle, since a box's corners are mostly background."""
    pixels = np.asarray(image.resize((32, 32)).convert("HSV"))[4:-4, 4:-4] / 255
    (start, end), *others = COLOURS[colour]
    has_it = (360 * pixels[..., 0] - start) % 360 <= end - start
    for channel, (low, high) in enumerate(others, 1):
        has_it &= (low <= pixels[..., channel]) & (pixels[..., channel] <= high)
    return float(has_it.mean())
