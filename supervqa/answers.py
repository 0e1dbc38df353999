"""The answer vocabulary and the training targets, from training annotations alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from supervqa.errors import SuperVqaError
from supervqa.examples import Examples, Targets
from supervqa.metrics import RULES, Rule, bare
from supervqa.record import TrackRecord

_FREQUENT = 3


class Answer(NamedTuple):
    text: str
    """As the benchmark spells it, for results files."""
    display: str
    """As people wrote it: OK-VQA's references are stems, such as "motorcycl"."""


@dataclass(frozen=True)
class Vocabulary:
    answers: Sequence[Answer]
    """Those that would earn the most come first."""
    frequent: int
    stems: Mapping[str, str]
    """The words that the references spell otherwise than people wrote them."""
    rule: Rule
    merges: bool = False
    """Whether "a dog" and "dog." are learnt as "dog", even if the rule tells them apart."""
    record: TrackRecord = field(default_factory=lambda: TrackRecord({}))

    @classmethod
    def of(
        cls, references: Sequence[Sequence[Answer]], rule: Rule, limit: int, merges: bool = False
    ) -> Self:
        empty = cls([], 0, {}, rule, merges)
        spellings: dict[str, Counter[Answer]] = defaultdict(Counter)
        stems: dict[str, Counter[str]] = defaultdict(Counter)
        totals: dict[str, float] = defaultdict(float)
        for answer, count in Counter(each for given in references for each in given).items():
            spellings[empty.group(answer.text)][answer] += count
            written, scored = answer.display.split(), answer.text.split()
            if len(written) == len(scored):
                for word, stem in zip(written, scored, strict=True):
                    stems[word][stem] += count
        for given in references:
            for group, score in empty._earned(given).items():
                totals[group] += score
        groups = sorted(totals, key=lambda group: (-totals[group], group))[:limit]
        if not groups:
            raise SuperVqaError("No training question has an answer. Check the annotation files.")
        usual = {word: counts.most_common(1)[0][0] for word, counts in sorted(stems.items())}
        return cls(
            [empty._usual(spellings[group]) for group in groups],
            max(1, sum(totals[group] >= _FREQUENT for group in groups)),
            {word: stem for word, stem in usual.items() if word != stem},
            rule,
            merges,
        )

    def after(self, parent: "Vocabulary") -> Self:
        """With the answers that `parent` knows, too. The frequent ones of both come first."""
        theirs, stems = parent.answers, parent.stems
        if parent.rule != self.rule:
            theirs, stems = [Answer(each.display, each.display) for each in theirs], {}
        merged: dict[str, Answer] = {}
        for answer in (*self.answers[: self.frequent], *theirs[: parent.frequent]):
            merged.setdefault(self.group(answer.text), answer)
        frequent = len(merged)
        for answer in (*self.answers, *theirs):
            merged.setdefault(self.group(answer.text), answer)
        return replace(
            self,
            answers=list(merged.values()),
            frequent=frequent,
            stems={**stems, **self.stems},
            record=parent.record,
        )

    def slots_of(self, parent: "Vocabulary") -> list[int]:
        """Where each of its answers is, in a vocabulary that came `after` it."""
        is_alike = parent.rule == self.rule
        return [self._slots[self.group(a.text if is_alike else a.display)] for a in parent.answers]

    def group(self, text: str) -> str:
        return self.rule.group(bare(text) if self.merges else text)

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": next(name for name, rule in RULES.items() if rule == self.rule),
            "frequent": self.frequent,
            "answers": [answer._asdict() for answer in self.answers],
            "stems": self.stems,
            "merges": self.merges,
            "record": self.record.counts,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        answers = [Answer(**each) for each in stored["answers"]]
        rule, record = RULES[stored["rule"]], TrackRecord(dict(stored["record"]))
        return cls(
            answers, stored["frequent"], dict(stored["stems"]), rule, stored["merges"], record
        )

    def candidate(self, text: str) -> Answer:
        return Answer(" ".join(self.stems.get(word, word) for word in text.split()), text)

    def answer(self, slot: int, examples: Examples, question: int) -> Answer:
        if slot < len(self.answers):
            return self.answers[slot]
        assert examples.candidates_QC is not None
        row = examples.candidates_QC[question, slot - len(self.answers)]
        return self.candidate(examples.texts[int(row)])

    def placed(self, examples: Examples) -> Examples:
        """Give each candidate its place: its training answer's, or else one after all of those."""
        if examples.candidates_QC is None:
            return examples
        slots = [
            [own[group] for group in groups] for groups, own in self._slots_by_question(examples)
        ]
        return replace(examples, slots_QC=torch.tensor(slots, dtype=torch.int32))

    def targets(
        self,
        references: Sequence[Sequence[Answer]],
        examples: Examples,
        encode: Callable[[list[str]], Tensor],
    ) -> Targets:
        earned = []
        for given, (_, own) in zip(references, self._slots_by_question(examples), strict=True):
            scores = self._earned(given).items()
            places = ((self._slots.get(group, own.get(group)), score) for group, score in scores)
            earned.append([(slot, score) for slot, score in places if slot is not None])
        width = max(1, *map(len, earned))
        pairs_QS2 = torch.tensor([each + [(0, 0.0)] * (width - len(each)) for each in earned])
        return Targets(
            answers_AE=encode([answer.display for answer in self.answers]),
            frequent_answers=self.frequent,
            slot_QS=pairs_QS2[..., 0].long(),
            score_QS=pairs_QS2[..., 1].contiguous(),
        )

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {self.group(answer.text): slot for slot, answer in enumerate(self.answers)}

    def _slots_by_question(self, examples: Examples) -> Iterable[tuple[list[str], dict[str, int]]]:
        """The group of each of a question's candidates, and the place of each group."""
        if examples.candidates_QC is None:
            yield from (([], {}) for _ in range(len(examples)))
            return
        group_of = {
            row: self.group(self.candidate(examples.texts[row]).text)
            for row in examples.candidates_QC.unique().tolist()
        }
        for rows in examples.candidates_QC.tolist():
            groups = [group_of[row] for row in rows]
            own: dict[str, int] = {}
            for position, group in enumerate(groups, len(self.answers)):
                own.setdefault(group, self._slots.get(group, position))
            yield groups, own

    def _earned(self, given: Sequence[Answer]) -> dict[str, float]:
        texts = [answer.text for answer in given]
        scores = sorted((self.rule.score(text, texts), text) for text in set(texts))
        return {group: score for score, text in scores if (group := self.group(text))}

    def _usual(self, spellings: Counter[Answer]) -> Answer:
        """The spelling that would have earned most. A bare one has a head start."""
        earnings: Counter[str] = Counter()
        for answer, count in spellings.items():
            earnings[self.rule.group(answer.text)] += count
        offered = [answer for answer, _ in spellings.most_common()]
        if self.merges:
            plain = Answer(*map(bare, offered[0]))
            earnings[self.rule.group(plain.text)] += 1
            if self.rule.group(plain.text) != self.rule.group(offered[0].text):
                offered.insert(0, plain)
        return max(offered, key=lambda answer: earnings[self.rule.group(answer.text)])
