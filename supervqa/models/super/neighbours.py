"""What was answered to the most similar training questions.

M neighbours with up to S answers each. Each of V views mixes the similarity of the questions, of
their topics and of their pictures in its own way, and keeps the K nearest.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import Shapes
from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.models.masking import zero_padding

MAX_NEIGHBOURS = 20_000

_NEAREST = 64
_SAME_QUESTION = 0.999
# Parameters are kept at a tenth of their size, so that they move ten times as fast.
_GAIN = 10
_FIRST_MIXES = ((2.0, 0.0, 0.0), (1.0, 0.0, 1.0), (0.6, 0.5, 0.5))
_FIRST_THRESHOLDS = 1.3, 1.1, 0.7


def _keys(batch: Batch) -> Tensor:
    assert batch.evidence
    evidence = batch.evidence
    seen_BCE = zero_padding(evidence.candidates_BCE, evidence.seen_BC)
    gist_BE = F.normalize((evidence.confidence_BC[:, None] @ seen_BCE)[:, 0], dim=-1)
    return torch.stack([batch.question_BE, evidence.topic_BE, gist_BE.to(seen_BCE.dtype)])


class NeighbourMemory(nn.Module):
    VIEWS = len(_FIRST_MIXES)

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        size = shapes.neighbours, shapes.answers_each
        self.keys_3ME = nn.Buffer(torch.zeros(3, size[0], shapes.text_width))
        self.pictures_M = nn.Buffer(torch.zeros(size[0], dtype=torch.long))
        self.slots_MS = nn.Buffer(torch.zeros(size, dtype=torch.long))
        self.scores_MS = nn.Buffer(torch.zeros(size))
        self.log_totals_A = nn.Buffer(torch.zeros(shapes.answers))
        self._converted: tuple[Tensor, Tensor] | None = None
        self.mixes_V3 = nn.Parameter(torch.tensor(_FIRST_MIXES))
        self.thresholds_V = nn.Parameter(torch.tensor(_FIRST_THRESHOLDS))
        self.shares_V = nn.Parameter(torch.full((self.VIEWS,), 0.04))
        self.commonness = nn.Parameter(torch.zeros(()))

    @torch.no_grad()
    def remember(self, examples: Examples, targets: Targets) -> None:
        rows_M = torch.randperm(len(examples))[: len(self.pictures_M)]
        self.keys_3ME.copy_(torch.cat([_keys(examples.batch(r)) for r in rows_M.split(256)], 1))
        self.pictures_M.copy_(examples.picture_Q[rows_M])
        is_known_MS = targets.slot_QS[rows_M] < len(self.log_totals_A)
        self.slots_MS.copy_(targets.slot_QS[rows_M] * is_known_MS)
        self.scores_MS.copy_(targets.score_QS[rows_M] * is_known_MS)
        self._count_answers()

    def extend(self, old: "NeighbourMemory", slots_A: Tensor) -> None:
        """Add another model's, whose answers are now at `slots_A`."""
        # Where both have a question, the new answer counts, and training must not find it twice.
        most_similar = [(keys @ self.keys_3ME[0].T).amax(1) for keys in old.keys_3ME[0].split(1024)]
        kept_M = torch.cat(most_similar) < _SAME_QUESTION
        width = max(self.slots_MS.shape[1], old.slots_MS.shape[1])

        def joined(own_MS: Tensor, old_MS: Tensor) -> nn.Buffer:
            tables = own_MS, old_MS[kept_M]
            return nn.Buffer(torch.cat([F.pad(x, (0, width - x.shape[1])) for x in tables]))

        self.keys_3ME = nn.Buffer(torch.cat([self.keys_3ME, old.keys_3ME[:, kept_M]], 1))
        self.pictures_M = nn.Buffer(F.pad(self.pictures_M, (0, int(kept_M.sum())), value=-1))
        self.slots_MS = joined(self.slots_MS, slots_A[old.slots_MS])
        self.scores_MS = joined(self.scores_MS, old.scores_MS)
        self._count_answers()

    def _count_answers(self) -> None:
        totals_A = self.slots_MS.flatten().bincount(
            self.scores_MS.flatten(), len(self.log_totals_A)
        )
        self.log_totals_A.copy_(totals_A.clamp(min=1).log())

    def _keys_for_product(self) -> Tensor:
        """Autocast would convert them at every step, which takes longer than the product."""
        keys_3ME, device = self.keys_3ME, self.keys_3ME.device
        if not torch.is_autocast_enabled(device.type):
            return keys_3ME
        if self._converted is None or self._converted[0] is not keys_3ME:
            self._converted = keys_3ME, keys_3ME.to(torch.get_autocast_dtype(device.type))
        return self._converted[1]

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """A score for each training answer, [B, A], and what each view found, [B, V, A]."""
        assert batch.evidence
        similarity_3BM = _keys(batch) @ self._keys_for_product().mT
        with torch.autocast(similarity_3BM.device.type, enabled=False):
            similarity_3BM = similarity_3BM.to(self.mixes_V3.dtype)
            mixed_VBM = torch.tensordot(self.mixes_V3.detach(), similarity_3BM, 1)
        if self.training:
            # A new question will find neither itself nor its picture here.
            mixed_VBM.masked_fill_(batch.evidence.picture_B[:, None] == self.pictures_M, -torch.inf)
        found = mixed_VBM.topk(min(_NEAREST, len(self.pictures_M)), sorted=False)
        best_BVK, nearest_BVK = (each.transpose(0, 1) for each in found)
        # Mixed again, so that the gradient passes through the nearest alone.
        near_3BVK = similarity_3BM[:, :, None].take_along_dim(nearest_BVK[None], 3)
        mixed_BVK = (self.mixes_V3.T[:, None, :, None] * near_3BVK).sum(0)
        mixed_BVK = mixed_BVK.masked_fill(best_BVK.isinf(), -torch.inf)
        weights_BVK = (_GAIN * (mixed_BVK - self.thresholds_V[:, None])).clamp(max=30).exp()
        votes_BVKS = weights_BVK[..., None] * self.scores_MS[nearest_BVK]
        views_BVA = weights_BVK.new_zeros(*weights_BVK.shape[:2], len(self.log_totals_A))
        slots_BVI = self.slots_MS[nearest_BVK].flatten(2)
        views_BVA = views_BVA.scatter_add(2, slots_BVI, votes_BVKS.flatten(2)).log1p()
        scores_BA = (self.shares_V[:, None] * views_BVA).sum(
            1
        ) + self.commonness * self.log_totals_A
        return _GAIN * scores_BA, views_BVA
