"""Which questions a run is trained on, and which it is scored on."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from ingest.datasets.records import EXTRA, Question
from kg.errors import KgvqaError
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.tasks import Fold, Task
from retrieval.cache import digest

HOLDOUT_SHARE = 5


class Scored(NamedTuple):
    split: str
    questions: list[Question]
    partial: bool


def is_held_out(question: Question, *purpose: str, share: int = HOLDOUT_SHARE) -> bool:
    return is_held_out_image(question.image, *purpose, share=share)


def is_held_out_image(image: str, *purpose: str, share: int = HOLDOUT_SHARE) -> bool:
    """One training image in `share`, the same ones every time for one purpose."""
    return _lot(image, purpose) % share == 0


@lru_cache(maxsize=2**18)
def _lot(image: str, purpose: tuple[str, ...]) -> int:
    return int(digest(image, *purpose), 16)


def split_named(task: Task, splits: Collection[str], name: str, fold: Fold) -> str:
    """A split as the user types it: without its fold, and perhaps as test-dev."""
    suffix = "" if fold is None else str(fold)
    if (split := re.sub(r"[-_ ]", "", name.lower()) + suffix) not in splits or split == EXTRA:
        known = (s.removesuffix(suffix) for s in splits if s.endswith(suffix) and s != EXTRA)
        raise KgvqaError(
            f"{task.name} has no split {name!r}. It has {', '.join(sorted(known))}. For another, "
            f"run `kgvqa ingest dataset {task.name}` with its questions and its pictures."
        )
    return split


def training_splits(task: Task, dataset: Dataset, names: Sequence[str], fold: Fold) -> list[str]:
    if not names:
        return [task.train_split(fold)]
    splits = dataset.splits
    return sorted({split_named(task, splits, name, fold) for name in names})


def training_questions(dataset: Dataset, splits: Sequence[str], holdout: bool) -> list[Question]:
    """With the extra questions, but for those about a picture that only other splits have."""
    questions = [q for split in splits for q in _available(dataset, split) if q.is_scored]
    if not all(question.answers for question in questions):
        raise KgvqaError(f"{dataset.name} {'+'.join(splits)} lacks answers. Change --train-on.")
    if extra := dataset.available(EXTRA):
        others = foreign_images(dataset, splits)
        questions += [question for question in extra if question.image not in others]
    return _required([q for q in questions if not (holdout and is_held_out(q))], dataset, splits[0])


def foreign_images(dataset: Dataset, splits: Collection[str]) -> set[str]:
    """Those that only other splits ask about, and that may therefore be scored."""
    own = {q.image for q in dataset.questions if not set(q.splits).isdisjoint(splits)}
    return {q.image for q in dataset.questions if EXTRA not in q.splits} - own


def scored_split(
    task: Task, dataset: Dataset, name: str | None, fold: Fold, trained: Collection[str]
) -> str | None:
    """The benchmark's; or if that was trained on, the test split where there is one."""
    if name is None:
        usual = task.test_split(fold)
        spare = (split for split in ("test", "testdev") if split in dataset.splits)
        return usual if usual not in trained else next((s for s in spare if s not in trained), None)
    return untrained(split_named(task, dataset.splits, name, fold), trained)


def untrained(split: str, trained: Collection[str]) -> str:
    if split in trained:
        raise KgvqaError(f"The run is trained on {split}, so that is no test. Change --split.")
    return split


def scored(task: Task, dataset: Dataset, split: str, fold: Fold, trained: Sequence[str]) -> Scored:
    partial = is_partial(task, dataset, fold, [split, *trained])
    return Scored(split, _available(dataset, split), partial)


def held_out(task: Task, dataset: Dataset, splits: Sequence[str], fold: Fold) -> Scored:
    name = f"{'+'.join(splits)}-holdout"
    questions = [q for split in splits for q in dataset.available(split) if is_held_out(q)]
    return Scored(
        name, _required(questions, dataset, name), is_partial(task, dataset, fold, splits)
    )


def narrowed(whole: Scored, is_unseen: Callable[[Question], bool]) -> Scored:
    if not (questions := list(filter(is_unseen, whole.questions))):
        raise KgvqaError(
            f"No question of {whole.split} has those concepts or forms. Choose others."
        )
    return Scored(f"{whole.split}-unseen", questions, whole.partial)


def is_partial(task: Task, dataset: Dataset, fold: Fold, splits: Collection[str]) -> bool:
    """Whether those splits have less than the benchmark's."""
    unseen = (q for q in dataset.questions if q.image not in dataset.pictures)
    lacks_pictures = any(split in splits for question in unseen for split in question.splits)
    return lacks_pictures or leaves_out(task, dataset.questions, fold)


def leaves_out(task: Task, questions: Sequence[Question], fold: Fold) -> bool:
    """Whether some questions are on neither side of a fold, as with a shortened list."""
    sides = {task.train_split(fold), task.test_split(fold)}
    return fold is not None and any(sides.isdisjoint(question.splits) for question in questions)


def _available(dataset: Dataset, split: str) -> list[Question]:
    return _required(dataset.available(split), dataset, split)


def _required(questions: list[Question], dataset: Dataset, split: str) -> list[Question]:
    if not questions:
        raise KgvqaError(
            f"No question of {dataset.name} {split} has a picture. "
            f"Run `kgvqa ingest dataset {dataset.name}` with more pictures, or with --detections."
        )
    return questions
