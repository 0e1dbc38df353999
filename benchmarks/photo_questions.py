"""The benchmarks' questions that have a photo among the samples, and how answers to them score."""

import json
import re

from ingest.datasets.records import Question
from kgvqa.datasets.tasks import TASKS
from supervqa.metrics import normalise_vqa, singular


def with_photos(data, name, split):
    """Each question with its file, those of one photo together."""
    reader, folders = TASKS[name].reader, [data / name.removesuffix("-mc")]
    questions = [q for q in reader.questions(folders) if split in q.splits and q.is_scored]
    files = reader.image_files(folders, {question.image for question in questions})
    return sorted(((q, files[q.image]) for q in questions if q.image in files), key=lambda x: x[1])


def open_questions(data):
    """Those with no answers are to be refused."""
    rows = map(json.loads, (data / "facilities" / "open_questions.jsonl").read_text().splitlines())
    return [
        (
            Question(
                id=number,
                image=row["image"],
                text=row["question"],
                answers=row["expected"] or [],
                written_answers=row["expected"] or [],
                category=None,
                splits=[],
            ),
            (data / "facilities" / row["image"]).resolve(),
        )
        for number, row in enumerate(rows)
    ]


def score(answer, question):
    """Without case, articles and plurals. With ten references it is VQA accuracy, where either
    spelling of a reference counts."""
    given = singular(normalise_vqa(answer or ""))
    spellings = zip(question.answers, question.written_answers, strict=True)
    matches = sum(given in (singular(normalise_vqa(x)) for x in both) for both in spellings)
    return min(1, matches * (0.3 if len(question.answers) == 10 else 1))


def contains_an_answer(answer, question):
    """In at most five words."""
    given, *expected = (
        " ".join(map(singular, normalise_vqa(x or "").split())) for x in (answer, *question.answers)
    )
    is_there = any(re.search(rf"\b{re.escape(each)}\b", given) for each in expected)
    return is_there and len(given.split()) <= 5
