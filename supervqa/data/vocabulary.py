"""The answer vocabulary and the training targets, from training annotations alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from supervqa.data.answer_statistics import AnswerStatistics
from supervqa.data.examples import Examples, Targets
from supervqa.errors import SuperVqaError
from supervqa.metrics import RULES, Rule, bare

_FREQUENT = 3
_QUESTIONS_AT_ONCE = 1024


class Spelling(NamedTuple):
    text: str
    """As the benchmark spells it, for results files."""
    display: str
    """As people wrote it: OK-VQA's references are stems, such as "motorcycl"."""


def usual_stems(counts: Mapping[Spelling, int]) -> dict[str, str]:
    """The words that the references mostly spell otherwise than people wrote them."""
    stems: dict[str, Counter[str]] = defaultdict(Counter)
    for answer, count in counts.items():
        written, scored = answer.display.split(), answer.text.split()
        if len(written) == len(scored):
            for word, stem in zip(written, scored, strict=True):
                stems[word][stem] += count
    usual = {word: each.most_common(1)[0][0] for word, each in sorted(stems.items())}
    return {word: stem for word, stem in usual.items() if word != stem}


def stemmed(text: str, stems: Mapping[str, str]) -> str:
    return " ".join(stems.get(word, word) for word in text.split())


@dataclass(frozen=True)
class Vocabulary:
    answers: Sequence[Spelling]
    """Those that would earn the most come first. There are none where questions offer choices."""
    frequent: int
    stems: Mapping[str, str]
    """The words that the references spell otherwise than people wrote them."""
    rule: Rule
    merges: bool = False
    """Whether "a dog" and "dog." are learnt as "dog", even if the rule tells them apart."""
    statistics: AnswerStatistics = field(default_factory=lambda: AnswerStatistics({}))
    concepts: Sequence[tuple[str, str]] = ()
    """For a state machine: the text and the property of each term of the training graphs."""

    @classmethod
    def of(
        cls, references: Sequence[Sequence[Spelling]], rule: Rule, limit: int, merges: bool = False
    ) -> Self:
        empty = cls([], 0, {}, rule, merges)
        spellings: dict[str, Counter[Spelling]] = defaultdict(Counter)
        totals: dict[str, float] = defaultdict(float)
        counts = Counter(each for given in references for each in given)
        for answer, count in counts.items():
            spellings[empty.group(answer.text)][answer] += count
        for given in references:
            for group, score in empty._earned(given).items():
                totals[group] += score
        groups = sorted(totals, key=lambda group: (-totals[group], group))[:limit]
        if not groups:
            raise SuperVqaError("No training question has an answer. Check the annotation files.")
        return cls(
            [empty._usual(spellings[group]) for group in groups],
            max(1, sum(totals[group] >= _FREQUENT for group in groups)),
            usual_stems(counts),
            rule,
            merges,
        )

    def after(self, parent: "Vocabulary") -> Self:
        """With the answers that `parent` knows, too. The frequent ones of both come first."""
        theirs, stems = self._respelt(parent), parent.stems if parent.rule == self.rule else {}
        merged: dict[str, Spelling] = {}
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
            statistics=parent.statistics,
            concepts=parent.concepts,
        )

    def slots_of(self, parent: "Vocabulary") -> list[int]:
        """Where each of its answers is, in a vocabulary that came `after` it."""
        return [self._slots[self.group(answer.text)] for answer in self._respelt(parent)]

    def _respelt(self, parent: "Vocabulary") -> Sequence[Spelling]:
        """Under another benchmark's rule, an answer is as people wrote it."""
        if parent.rule == self.rule:
            return parent.answers
        return [Spelling(each.display, each.display) for each in parent.answers]

    def group(self, text: str) -> str:
        return _group(text, self.rule, self.merges)

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": next(name for name, rule in RULES.items() if rule == self.rule),
            "frequent": self.frequent,
            "answers": [answer._asdict() for answer in self.answers],
            "stems": self.stems,
            "merges": self.merges,
            "statistics": self.statistics.counts,
            "concepts": self.concepts,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        answers = [Spelling(**each) for each in stored["answers"]]
        rule, statistics = RULES[stored["rule"]], AnswerStatistics(dict(stored["statistics"]))
        stems, concepts = dict(stored["stems"]), tuple(map(tuple, stored["concepts"]))
        return cls(answers, stored["frequent"], stems, rule, stored["merges"], statistics, concepts)

    def with_concepts(self, examples: Examples) -> Self:
        """Those of the training examples' graphs, unless a parent's are kept."""
        if examples.graphs is None or self.concepts:
            return self
        terms, rows = _terms(examples), examples.graphs.terms_in(examples.picture_Q.unique())
        numbers = examples.graphs.term_properties_M.tolist()
        ordered = sorted(rows.tolist(), key=lambda row: (terms[row][0], numbers[row]))
        return replace(self, concepts=tuple(terms[row] for row in ordered))

    def candidate(self, text: str) -> Spelling:
        return Spelling(stemmed(text, self.stems), text)

    def answer(self, slot: int, examples: Examples, question: int) -> Spelling:
        if slot < len(self.answers):
            return self.answers[slot]
        offered_QC = examples.offered_QC
        assert offered_QC is not None
        row = offered_QC[question, slot - len(self.answers)]
        return self.candidate(examples.texts[int(row)])

    def placed(self, examples: Examples) -> Examples:
        """Give each candidate its place: its training answer's, or else one after all of those."""
        if examples.graphs:
            terms = _terms(examples)
            concepts = {term: number for number, term in enumerate(self.concepts, 1)}
            groups = (self.group(self.candidate(text).text) for text, _ in terms)
            graphs = replace(
                examples.graphs,
                term_concepts_M=torch.tensor([concepts.get(term, 0) for term in terms]),
                term_answers_M=torch.tensor([self._slots.get(group, -1) for group in groups]),
            )
            return replace(examples, graphs=graphs)
        if examples.candidates_QC is None:
            return examples
        numbers, number_T = self._groups(examples)
        known_G = torch.tensor([self._slots.get(group, -1) for group in numbers])
        slots = []
        for rows_QC in examples.candidates_QC.split(_QUESTIONS_AT_ONCE):
            groups_QC = number_T[rows_QC]
            first_QC = (groups_QC[..., None] == groups_QC[:, None]).byte().argmax(-1)
            known_QC = known_G[groups_QC]
            slots.append(torch.where(known_QC >= 0, known_QC, len(self.answers) + first_QC).int())
        return replace(examples, slots_QC=torch.cat(slots))

    def ready(self, examples: Examples) -> Examples:
        """As a trained model takes them. Those that are ready stay as they are."""
        places = examples.graphs.term_answers_M if examples.graphs else examples.slots_QC
        return self.statistics.added_to(self.placed(examples)) if places is None else examples

    def targets(
        self,
        references: Sequence[Sequence[Spelling]],
        examples: Examples,
        encode: Callable[[list[str]], Tensor],
    ) -> Targets:
        numbers, number_T = self._groups(examples)
        offered_QC = examples.offered_QC
        groups_QC = None if offered_QC is None else number_T[offered_QC].numpy()

        def place(group: str, question: int) -> int | None:
            if group in self._slots or group not in numbers or groups_QC is None:
                return self._slots.get(group)
            positions = (groups_QC[question] == numbers[group]).nonzero()[0]
            return len(self.answers) + int(positions[0]) if len(positions) else None

        earned = [
            [(slot, s) for g, s in self._earned(given).items() if (slot := place(g, n)) is not None]
            for n, given in enumerate(references)
        ]
        width = max(1, max(map(len, earned)))
        pairs_QS2 = torch.tensor([each + [(0, 0.0)] * (width - len(each)) for each in earned])
        displays = [answer.display for answer in self.answers]
        return Targets(
            answers_AE=encode(displays) if displays else torch.zeros(0, examples.text_width),
            frequent_answers=self.frequent,
            slot_QS=pairs_QS2[..., 0].long(),
            score_QS=pairs_QS2[..., 1].contiguous(),
            concepts=len(self.concepts),
        )

    def credits(
        self, references: Sequence[Sequence[str]], examples: Examples
    ) -> list[dict[str, float] | None]:
        """For each question with references, those of the possible answers that earn anything."""
        offered = (self.candidate(examples.texts[row]) for row in _offered_texts(examples))
        alike = defaultdict(list)
        for text in dict.fromkeys(answer.text for answer in (*self.answers, *offered)):
            alike[self.rule.loosest(text)].append(text)
        return [
            {
                text: score
                for key in dict.fromkeys(map(self.rule.loosest, given))
                for text in alike.get(key, ())
                if (score := self.rule.score(text, given))
            }
            if given
            else None
            for given in references
        ]

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {self.group(answer.text): slot for slot, answer in enumerate(self.answers)}

    def _groups(self, examples: Examples) -> tuple[dict[str, int], Tensor]:
        """A number for the group of each candidate or choice, and that number for each text."""
        numbers: dict[str, int] = {}
        rows = _offered_texts(examples)
        groups = (self.group(self.candidate(examples.texts[row]).text) for row in rows)
        number_T = torch.zeros(len(examples.texts), dtype=torch.int32)
        number_T[rows] = number_T.new_tensor([numbers.setdefault(g, len(numbers)) for g in groups])
        return numbers, number_T

    def _earned(self, given: Sequence[Spelling]) -> dict[str, float]:
        return _earned(tuple(sorted(answer.text for answer in given)), self.rule, self.merges)

    def _usual(self, spellings: Counter[Spelling]) -> Spelling:
        """The spelling that would have earned most. A bare one has a head start."""
        earnings: Counter[str] = Counter()
        for answer, count in spellings.items():
            earnings[self.rule.group(answer.text)] += count
        offered = [answer for answer, _ in spellings.most_common()]
        if self.merges:
            plain = Spelling(*map(bare, offered[0]))
            earnings[self.rule.group(plain.text)] += 1
            if self.rule.group(plain.text) != self.rule.group(offered[0].text):
                offered.insert(0, plain)
        return max(offered, key=lambda answer: earnings[self.rule.group(answer.text)])


def _group(text: str, rule: Rule, merges: bool) -> str:
    return rule.group(bare(text) if merges else text)


@lru_cache(maxsize=2**16)
def _earned(texts: tuple[str, ...], rule: Rule, merges: bool) -> dict[str, float]:
    scores = sorted((rule.score(text, texts), text) for text in set(texts))
    return {group: score for score, text in scores if (group := _group(text, rule, merges))}


def _terms(examples: Examples) -> list[tuple[str, str]]:
    assert examples.graphs
    texts = (examples.texts[row] for row in examples.graphs.term_texts_M.tolist())
    names, numbers = examples.feature_names["property"], examples.graphs.term_properties_M.tolist()
    return [(text, names[number]) for text, number in zip(texts, numbers, strict=True)]


def _offered_texts(examples: Examples) -> list[int]:
    offered_QC = examples.offered_QC
    return [] if offered_QC is None else offered_QC.flatten().bincount().nonzero()[:, 0].tolist()
