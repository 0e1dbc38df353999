"""`explain --dataset --id`: one question of a data set, with its answer and its references."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ingest.datasets.records import Question
from ingest.detections import Detections
from kg.errors import KgvqaError
from kgvqa import answering, catalogue, model_names, page, pretrained
from kgvqa.answering import RUNNERS_UP, Answer, EvidenceJudge
from kgvqa.cases import Investigator
from kgvqa.console import say
from kgvqa.dataset import Dataset
from kgvqa.details import row_of
from kgvqa.explanation import written
from kgvqa.runs import trained_splits
from kgvqa.sight import Sight
from kgvqa.tasks import Task
from kgvqa.workspace import Workspace
from retrieval.retriever import Retriever
from supervqa.settings import AnyModelSettings, ModelSettings

if TYPE_CHECKING:
    from supervqa.own import OwnModule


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
    dataset = catalogue.load_dataset(workspace, task.name)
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
        answer = _by_evidence(workspace, dataset, question, citations)
        given = answer.answer
    else:
        answer, given, sizes = _by_run(workspace, task, dataset, question, run, model, citations)
        if answer.gates and isinstance(sizes, ModelSettings):
            shown["routes"] = {"modules": sizes.modules, "gates": answer.gates}
    report = row_of(task, question, given) | answer.to_json() | {"splits": question.splits}
    photos = task.reader.image_files(catalogue.folders_of(workspace, task.name), [question.image])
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


def _by_evidence(
    workspace: Workspace, dataset: Dataset, question: Question, citations: int
) -> Answer:
    sight, picture = Sight(workspace.graph_store), dataset.pictures[question.image]
    tagger, text = sight.tagger_for(dataset), pretrained.text_encoder(model_names.text_model())
    asked = [(question.text, tagger.tagged(picture) if tagger else picture)]
    with closing(workspace.graph_store.open()) as graph:
        investigator, judge = Investigator(Retriever(graph, text)), EvidenceJudge(sight.tagger)
        return answering.answer(asked, [citations], investigator, text, judge)[0]


def _by_run(
    workspace: Workspace,
    task: Task,
    dataset: Dataset,
    question: Question,
    name: str,
    model: str | OwnModule | None,
    citations: int,
) -> tuple[Answer, str, AnyModelSettings]:
    """Also the answer as the benchmark spells it. Of several folds, one that tests the question."""
    from kgvqa.evaluation import runs_of
    from kgvqa.plans import Plan
    from kgvqa.prepared import prepared_for_run

    own = Plan(dataset=task.name, model=model).own if model else None
    _, runs = runs_of(workspace, task, name, None, own)
    run = max(runs, key=lambda each: task.test_split(each.origin["fold"]) in question.splits)
    if not set(trained_splits(run.origin, task.name)).isdisjoint(question.splits):
        say("This question is in the split that the run was trained on.")
    prepared = prepared_for_run(workspace, dataset, run)
    predictions = run.predict(prepared.examples([question], run.vocabulary), 1 + RUNNERS_UP)
    [answer] = prepared.explained([question], predictions, citations)
    return answer, predictions[0].answers[0].text, run.settings.model
