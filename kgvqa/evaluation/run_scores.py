"""A trained run's answers to a benchmark."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kg.paths import GraphPath
from kgvqa.answering.run_answerer import explained
from kgvqa.console import progress, say
from kgvqa.context.dataset_samples import samples_of
from kgvqa.datasets import leakage, splits
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.ingestion import require_dataset
from kgvqa.datasets.tasks import Task
from kgvqa.evaluation.details import require_format, with_details
from kgvqa.evaluation.generalisation import unseen_by
from kgvqa.evaluation.results_files import save_results
from kgvqa.evaluation.scoring import Answered, Report, score
from kgvqa.inputs.dataset_tensors import DatasetTensors
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import model_folders, trained_splits
from retrieval.cache import chunks
from retrieval.retriever import QUERIES_PER_SEARCH
from supervqa.data.artifacts import TRAINING_PICTURES
from supervqa.metrics import calibration_error
from supervqa.models.own import OwnModule
from supervqa.results import LAYOUTS, whole_file
from supervqa.run import ModelOutput, Run

_CITATIONS = 5


def evaluate_runs(
    workspace: Workspace,
    task: Task,
    names: Sequence[str],
    fold: str | None = None,
    split: str | None = None,
    own: OwnModule | None = None,
    details: Path | None = None,
) -> Report:
    """Several runs answer by a majority vote."""
    require_format(details)
    dataset = cache(partial(require_dataset, workspace, task))
    cites = details is not None and len(names) == 1
    members = [
        _answered(*_member(workspace, task, dataset, name, fold, split, own), cites)
        for name in names
    ]
    answers = members[0] if len(members) == 1 else _by_vote(workspace, task, members)
    report = reported(workspace, task, *answers)
    return with_details(report, details, workspace, task, answers.parts)


class _Answers(NamedTuple):
    name: str
    facts: Report
    parts: list[Answered]


def _by_vote(workspace: Workspace, task: Task, members: Sequence[_Answers]) -> _Answers:
    """The commonest first answer wins, and of equals, the one with more confidence behind it."""
    asked = [[(p.split, [q.id for q in p.questions]) for p in member.parts] for member in members]
    if any(each != asked[0] for each in asked):
        raise KgvqaError("The runs are scored on different questions. Give --fold or --split.")
    parts = []
    for same in zip(*(member.parts for member in members), strict=True):
        ranked = []
        for n, given in enumerate(zip(*(part.answers for part in same), strict=True)):
            votes: dict[str, list[float]] = defaultdict(list)
            for answers, part in zip(given, same, strict=True):
                votes[answers[0]].append(part.confidences[n])
            best = sorted(votes, key=lambda text: (-len(votes[text]), -sum(votes[text]), text))
            ranked.append(list(dict.fromkeys(chain(best, *given))))
        parts.append(same[0]._replace(answers=ranked, confidences=()))
    listed = [
        member.facts | {"accuracy": reported(workspace, task, *member)["accuracy"]}
        for member in members
    ]
    return _Answers(f"{task.name}-ensemble", {"members": listed}, parts)


def _member(
    workspace: Workspace,
    task: Task,
    load_dataset: Callable[[], Dataset],
    name: str,
    fold: str | None,
    split: str | None,
    own: OwnModule | None,
) -> tuple[DatasetTensors, Path, list[Run], list[splits.Scored]]:
    folder, runs = runs_of(workspace, task, name, fold, own)
    dataset = load_dataset()
    parts = []
    for run in runs:
        own_fold, trained = run.origin["fold"], trained_splits(run.origin, task.name)
        if (chosen := splits.scored_split(task, dataset, split, own_fold, trained)) is None:
            raise KgvqaError(
                f"{name} was trained on {' and '.join(trained)}, and {task.name} has no other "
                f"split. Run `kgvqa ingest dataset {task.name}` with the test questions."
            )
        whole, is_unseen = (
            splits.scored(task, dataset, chosen, own_fold, trained),
            unseen_by(run.config.training),
        )
        parts.append(splits.narrowed(whole, is_unseen) if is_unseen else whole)
        require_unseen_by(run, folder.name, workspace, dataset, parts[-1])
    return DatasetTensors.of_run(workspace, dataset, runs[0]), folder, runs, parts


def require_unseen_by(
    run: Run, name: str, workspace: Workspace, dataset: Dataset, scored: splits.Scored
) -> None:
    stages = leakage.stages_of(workspace, run.origin, run.artifacts.get(TRAINING_PICTURES))
    leakage.require_unseen(name, run.origin["trained_on"], stages, dataset, scored)


def runs_of(
    workspace: Workspace, task: Task, name: str, fold: str | None, own: OwnModule | None
) -> tuple[Path, list[Run]]:
    """A run's folder, and its models for those folds."""
    folder, models = model_folders(workspace, name)
    runs = [Run.load(each, own) for each in models]
    if (trained_on := runs[0].origin["dataset"]) != task.name:
        raise KgvqaError(f"{name} was trained on {trained_on}. Pass --dataset {trained_on}.")
    if fold is not None:
        by_fold = {run.origin["fold"]: run for run in runs}
        if others := [each for each in task.chosen_folds(fold) if each not in by_fold]:
            raise KgvqaError(
                f"{name} was not trained for fold {others[0]}, and the folds overlap: it has seen "
                f"some of those test questions. Train with --fold {fold}."
            )
        runs = [by_fold[each] for each in task.chosen_folds(fold)]
    return folder, runs


def score_runs(
    tensors: DatasetTensors,
    task: Task,
    folder: Path,
    runs: Sequence[Run],
    scored: Sequence[splits.Scored | None],
) -> Report:
    """`runs` has one model for each fold, all with the same settings."""
    return reported(tensors.workspace, task, *_answered(tensors, folder, runs, scored))


def _answered(
    tensors: DatasetTensors,
    folder: Path,
    runs: Sequence[Run],
    scored: Sequence[splits.Scored | None],
    cites: bool = False,
) -> _Answers:
    parts = []
    for run, each in zip(runs, scored, strict=True):
        if each:
            outputs = run.predict(tensors.examples(each.questions, run.vocabulary))
            answers = [[answer.text for answer in one.answers] for one in outputs]
            confidences = [one.confidences[0] for one in outputs]
            paths = _cited(tensors, each.questions, outputs) if cites and tensors.graph else []
            parts.append(Answered(run.origin["fold"], *each, answers, confidences, paths))
    facts = {"run": str(folder), "seed": runs[0].config.training.seed, **tensors.facts}
    if generated := runs[0].origin["generated_questions"]:
        facts["generated_questions"] = generated
    return _Answers(folder.name, facts, parts)


def _cited(
    tensors: DatasetTensors, questions: Sequence[Question], outputs: Sequence[ModelOutput]
) -> list[list[GraphPath]]:
    answers = []
    with progress("Finding the cited paths", len(questions)) as advance:
        for some, own in zip(
            *(chunks(x, QUERIES_PER_SEARCH) for x in (questions, outputs)), strict=True
        ):
            answers += explained(
                tensors.featurizer, samples_of(tensors.dataset, some), own, _CITATIONS
            )
            advance(len(some))
    return [answer.paths for answer in answers]


def reported(
    workspace: Workspace,
    task: Task,
    name: str,
    facts: Report,
    parts: Sequence[Answered],
) -> Report:
    if not parts:
        say("Every split with answers was trained on, so there is nothing to score.")
        return score(workspace, task, [], facts | {"predictions": None})
    firsts = [
        (part.fold, question, answers[0])
        for part in parts
        for question, answers in zip(part.questions, part.answers, strict=True)
    ]
    results = [
        LAYOUTS[task.layout](question.id, question.text, answer)
        | ({"fold": fold} if len(parts) > 1 else {})
        for fold, question, answer in firsts
    ]
    facts = facts | {
        "predictions": str(save_results(workspace, name, whole_file(task.layout, results)))
    }
    confidences = [each for part in parts for each in part.confidences]
    if confidences and all(question.answers for _, question, _ in firsts):
        earned = [task.rule.score(answer, question.answers) for _, question, answer in firsts]
        facts["calibration_error"] = round(calibration_error(confidences, earned), 4)
    return score(workspace, task, parts, facts)
