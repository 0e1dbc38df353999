"""What a model is given."""

from typing import NamedTuple

from torch import Tensor

from supervqa.data.scene_graphs import SceneBatch


class EvidenceBatch(NamedTuple):
    """C candidate answers with X features each, and P paths with Y. Real ones come first."""

    picture_B: Tensor
    """Equal for the questions about one picture."""
    topic_BE: Tensor
    candidates_BCE: Tensor
    """What is seen in the picture, and then the other concepts on the paths."""
    real_candidates_BC: Tensor
    candidate_features_BCX: Tensor
    confidence_BC: Tensor
    """How surely the candidate is seen, or 0."""
    slots_BC: Tensor
    """Each candidate's place among the logits: one of the A training answers, or one of C more."""
    ends_BP2: Tensor
    """The candidates at the two ends of each path's last fact: its middle, and its entity."""
    relations_BP2: Tensor
    """The kinds of each path's hops. The last is 0 for padding, and the first for a single fact."""
    path_features_BPY: Tensor
    similarity_BL: Tensor | None = None
    """With pixels: how similar to the picture each of the A answers and the C candidates is."""

    @property
    def seen_BC(self) -> Tensor:
        return self.real_candidates_BC & (self.confidence_BC > 0)


class Batch(NamedTuple):
    """B questions, N regions, L words, K paths, H choices, F region width, E text vector width.

    Real items come first along N, L and K, and regions are sorted by confidence.
    """

    regions_BNF: Tensor
    """Imported features; or the text vector of a label, its descriptors and any pixel features."""
    real_regions_BN: Tensor
    words_BLE: Tensor
    real_words_BL: Tensor
    question_BE: Tensor
    paths_BKE: Tensor
    real_paths_BK: Tensor
    evidence: EvidenceBatch | None = None
    choices_BHE: Tensor | None = None
    choice_similarity_BH: Tensor | None = None
    """With pixels: how similar to the picture each choice is."""
    scenes: SceneBatch | None = None
