"""`eval --details`: a row for each question, as JSON Lines, as CSV, or as a page of errors."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ingest.datasets.records import Question
from ingest.photos import PhotoError
from kg.errors import KgvqaError
from kg.files import replace_text
from kgvqa import page
from kgvqa.datasets import storage
from kgvqa.datasets.tasks import Task
from kgvqa.evaluation.scoring import Answered, Report
from kgvqa.spreadsheets import write_spreadsheet
from kgvqa.workspace.layout import Workspace

Row = dict[str, Any]

MAX_THUMBNAILS = 2000
_THUMBNAIL_SIDE = 240
_FORMATS = ".jsonl", ".csv", ".html"


def require_format(file: Path | None, *inputs: Path) -> None:
    """Asked before the questions are answered, which would make the error wait."""
    if file and file.suffix.lower() not in _FORMATS:
        raise KgvqaError(f"--details must end in {' or '.join(_FORMATS)}, not {file.name}.")
    if file and file.exists() and any(map(file.samefile, inputs)):
        raise KgvqaError(f"{file} is the results file. Give --details another name.")


def with_details(
    report: Report, file: Path | None, workspace: Workspace, task: Task, parts: Sequence[Answered]
) -> Report:
    """Write the file, if there is to be one, and name it in the report."""
    if file is None:
        return report
    rows = [row for part in parts for row in _rows(task, part)]
    match file.suffix.lower():
        case ".jsonl":
            replace_text(file, "".join(f"{json.dumps(row)}\n" for row in rows))
        case ".csv":
            write_spreadsheet(file, list(rows[0] if rows else ()), map(dict.values, rows))
        case _:
            shown = {"report": report, "rows": rows, **_photos(workspace, task, rows)}
            replace_text(file, page.errors(shown))
    return report | {"details": str(file.resolve())}


def row_of(task: Task, question: Question, answer: str | None) -> Row:
    is_scored = question.is_scored and question.answers
    return {
        "question_id": question.id,
        "image": question.image,
        "question": question.text,
        "category": question.category,
        "references": question.answers,
        "answer": answer,
        "score": round(task.rule.score(answer or "", question.answers), 4) if is_scored else None,
    }


def _rows(task: Task, part: Answered) -> Iterator[Row]:
    for n, (question, answers) in enumerate(zip(part.questions, part.answers, strict=True)):
        yield row_of(task, question, answers[0]) | {
            "confidence": round(part.confidences[n], 4) if part.confidences else None,
            "paths": [path.text for path in part.paths[n]] if part.paths else [],
            "split": part.split,
        }


def _photos(workspace: Workspace, task: Task, rows: Sequence[Row]) -> Row:
    """Those of the worst answers come first."""
    images = list(
        dict.fromkeys(row["image"] for row in sorted(rows, key=lambda r: r["score"] or 0))
    )
    files = task.reader.image_files(storage.folders_of(workspace, task.name), images)
    chosen = [image for image in images if image in files][:MAX_THUMBNAILS]

    def thumbnail(image: str) -> str | None:
        with suppress(PhotoError):
            return str(page.preview(files[image], _THUMBNAIL_SIDE)["preview"])
        return None

    with ThreadPoolExecutor() as pool:
        thumbnails = list(zip(chosen, pool.map(thumbnail, chosen), strict=True))
    return {"thumbnails": thumbnails, "photos_left_out": len(files) - len(chosen)}
