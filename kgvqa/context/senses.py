"""ConceptNet has one node for all of a word's senses, but a detector's mouse is the device."""

from kg.paths import GraphPath, spoken
from kgvqa.context.focus import Focus
from kgvqa.vision.classes import SENSES
from retrieval.encoders.text import TextEncoder
from retrieval.retriever import Retrieved

# Most facts of these are about the other sense, so each must show that it is not.
_RARER_SENSES = {"mouse": 0.45}


def in_the_detected_sense(found: Retrieved, focus: Focus | None, text: TextEncoder) -> Retrieved:
    detected = SENSES.keys() & {each.name for each in focus.things if each.box} if focus else set()

    def fits(path: GraphPath) -> bool:
        *_, other, word = path.concepts
        if word not in detected:
            return True
        vector_E = text.encode([spoken(other).replace(word, " ")])[0]
        meant, unmeant = ((text.encode(x.split(", ")) @ vector_E).max() for x in SENSES[word])
        return bool(
            meant > max(unmeant, _RARER_SENSES[word])
            if word in _RARER_SENSES
            else meant > unmeant - 0.1
        )

    return found._replace(paths=list(filter(fits, found.paths))) if detected else found
