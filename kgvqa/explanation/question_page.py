"""`explain --dataset --id`: one question of a data set, with its answer and its references."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ingest.datasets.records import Question
from ingest.detections import Detections
from kg.errors import KgvqaError
from kgvqa import page
from kgvqa.answering.answer import Answer
from kgvqa.answering.pipeline import RUNNERS_UP
from kgvqa.console import say
from kgvqa.context.dataset_samples import samples_of
from kgvqa.datasets import storage
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.tasks import Task
from kgvqa.engine import Engine
from kgvqa.evaluation.details import row_of
from kgvqa.explanation.answer_page import written
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import trained_splits

if TYPE_CHECKING:
    from supervqa.models.own import OwnModule
    from supervqa.run import Run


def explain_question(
    workspace: Workspace,
    task: Task,
    key: str,
    run: str | None,
    model: str | OwnModule | None,
    citations: int,
    file: Path | None,
) -> dict[str, Any]:
    """It is answered by the run as `eval` does, or else by evidence alone."""
    dataset = storage.load_dataset(workspace, task.name)
    if dataset is None:
        raise KgvqaError(f"There is no {task.name} here. Run `kgvqa ingest dataset {task.name}`.")
    known = {str(q.id): q for q in dataset.questions if q.image in dataset.pictures}
    if (question := known.get(key.strip())) is None:
        raise KgvqaError(
            f"{task.name} has no question {key!r} with a picture. Give a question_id from "
            f"`kgvqa eval --details`, such as {next(iter(known))}."
        )
    shown: dict[str, Any] = {}
    if run is None:
        with Engine(workspace, cache_texts=True) as engine:
            engine.images = ImagePipeline(workspace.graph_store, dataset.pictures.extractor)
            [answer] = engine.ask_samples(samples_of(dataset, [question]), [citations])
        given = answer.answer
    else:
        from kgvqa.evaluation.run_scores import runs_of
        from supervqa.models.own import own_module

        _, folds = runs_of(workspace, task, run, None, own_module(model))
        # Of several folds, one that tests the question.
        fold = max(folds, key=lambda each: task.test_split(each.origin["fold"]) in question.splits)
        answer, given = _by_run(workspace, dataset, question, fold, citations)
        if answer.gates:
            shown["routes"] = {"modules": fold.model.routed_modules, "gates": answer.gates}
    report = row_of(task, question, given) | answer.to_json() | {"splits": question.splits}
    photos = task.reader.image_files(storage.folders_of(workspace, task.name), [question.image])
    seen = dataset.pictures[question.image].detections
    photo = _preview(photos[question.image], seen) if photos else None
    expected = question.answers and f"Expected: {', '.join(dict.fromkeys(question.answers))}."
    shown |= {"question": question.text, "result": report, "photo": photo}
    return written(report, shown | {"expected": expected or None}, file)


def _preview(file: Path, seen: Detections) -> dict[str, Any]:
    """Supplied boxes may be from a larger copy. If its size is not known, none can be drawn."""
    photo = page.preview(file)
    if seen.width and seen.height:
        return photo | {"width": seen.width, "height": seen.height}
    fits = all(x <= photo["width"] + 1 and y <= photo["height"] + 1 for *_, x, y in seen.boxes)
    return photo if fits else photo | {"width": None, "height": None}


def _by_run(
    workspace: Workspace, dataset: Dataset, question: Question, run: Run, citations: int
) -> tuple[Answer, str]:
    """Also the answer as the benchmark spells it."""
    from kgvqa.answering.run_answerer import explained
    from kgvqa.inputs.dataset_tensors import DatasetTensors

    if not set(trained_splits(run.origin, dataset.name)).isdisjoint(question.splits):
        say("This question is in the split that the run was trained on.")
    tensors = DatasetTensors.of_run(workspace, dataset, run)
    outputs = run.predict(tensors.examples([question], run.vocabulary), 1 + RUNNERS_UP)
    [answer] = explained(tensors.featurizer, samples_of(dataset, [question]), outputs, citations)
    return answer, outputs[0].answers[0].text
