"""How often each candidate has been the answer, in the training pictures where it was a candidate.

"Window" is seen in many pictures and is seldom asked about. Q questions, C candidates, T texts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from supervqa.data.examples import Examples, Targets

_FEATURE_SCALE = 0.2
_PRIOR_WINS, _PRIOR_TIMES = 0.2, 2
_NEVER_MET = (0, 0, 0, 0)


@dataclass(frozen=True)
class AnswerStatistics:
    counts: Mapping[str, Sequence[int]]
    """For each text, its pictures and its wins as a concept on a path, and the same as seen."""

    def including(self, examples: Examples, targets: Targets) -> Self:
        if examples.candidates_QC is None:
            return self
        keys_QC, wins_QC = _keys(examples), _picture_wins(examples, targets)
        outcomes_I = (2 * _pairs(examples) + wins_QC)[keys_QC > 1].unique()
        size = 2 * len(examples.texts)
        keys_I = outcomes_I // 2 % size
        new_T22 = torch.stack(
            [keys_I.bincount(None, size), keys_I.bincount(outcomes_I % 2, size)], 1
        )
        totals_T4 = new_T22.long().view(-1, 4) + self._table(examples).view(-1, 4)
        met = {
            t: row for t, row in zip(examples.texts, totals_T4.tolist(), strict=True) if any(row)
        }
        return type(self)({**self.counts, **met})

    def added_to(self, examples: Examples, trained_on: Targets | None = None) -> Examples:
        """With three more features. A training question does not count its own picture."""
        if examples.candidate_features_QCX is None:
            return examples
        times_QC, wins_QC = self._table(examples)[_keys(examples)].unbind(-1)
        if trained_on:
            times_QC = (times_QC - 1).clamp(min=0)
            wins_QC = (wins_QC - _picture_wins(examples, trained_on).long()).clamp(min=0)
        rate_QC = (wins_QC + _PRIOR_WINS) / (times_QC + _PRIOR_TIMES)
        features_QC3 = _FEATURE_SCALE * torch.stack(
            [times_QC.log1p(), wins_QC.log1p(), rate_QC.log()], -1
        )
        features_QCX = torch.cat([examples.candidate_features_QCX, features_QC3.half()], -1)
        names = [*examples.feature_names["candidate"], "log_pictures", "log_wins", "log_win_rate"]
        return replace(
            examples,
            candidate_features_QCX=features_QCX,
            feature_names={**examples.feature_names, "candidate": names},
        )

    def _table(self, examples: Examples) -> Tensor:
        return torch.tensor([self.counts.get(t, _NEVER_MET) for t in examples.texts]).view(-1, 2)


def _keys(examples: Examples) -> Tensor:
    """Twice a candidate's text, and one more if it is seen."""
    assert examples.candidates_QC is not None
    return 2 * examples.candidates_QC.long() + (examples.confidence_QC > 0)


def _pairs(examples: Examples) -> Tensor:
    """Equal for the same candidate of the same picture."""
    return examples.picture_Q[:, None] * 2 * len(examples.texts) + _keys(examples)


def _picture_wins(examples: Examples, targets: Targets) -> Tensor:
    """Whether each candidate answers any question about its picture."""
    assert examples.slots_QC is not None
    is_right_QCS = examples.slots_QC[..., None] == targets.slot_QS[:, None]
    is_right_QC = (is_right_QCS & (targets.score_QS > 0)[:, None]).any(-1)
    pairs_QC = _pairs(examples)
    return torch.isin(pairs_QC, pairs_QC[is_right_QC])
