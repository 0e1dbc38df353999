"""The whole of `ask` on a data set's photos, and the same with parts switched off."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kgvqa.answering.answer import Answer, Guess
from kgvqa.answering.candidates import own_answers
from kgvqa.answering.fusion import FOLDS
from kgvqa.answering.pipeline import PARTS, Variant
from kgvqa.answering.support import answer_key
from kgvqa.console import progress
from kgvqa.context.samples import Sample
from kgvqa.datasets import splits, storage
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.ingestion import require_dataset
from kgvqa.datasets.tasks import Fold, Task
from kgvqa.engine import Engine
from kgvqa.evaluation.details import require_format, with_details
from kgvqa.evaluation.run_scores import reported, require_unseen_by
from kgvqa.evaluation.scoring import Answered, Report
from kgvqa.graph.ingestion import require_graph
from kgvqa.requests import checked
from kgvqa.vlm.choice import learnt_splits
from kgvqa.vlm.interface import Prompt
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import trained_splits
from retrieval.cache import digest
from supervqa.data.vocabulary import Spelling, stemmed, usual_stems
from supervqa.models.own import OwnModule

MODEL_ALONE = "vlm alone"

_CITATIONS = 5
# The data sets with photos that the fusion's weights were fitted to.
_FITTED = "okvqa", "fvqa", "gqa"


def fold_of(question: Question) -> int:
    return int(digest(question.image, "fusion"), 16) % FOLDS


def evaluate_pipeline(
    workspace: Workspace,
    task: Task,
    run: str | None = None,
    fold: str | None = None,
    split: str | None = None,
    own: str | OwnModule | None = None,
    details: Path | None = None,
    without: Collection[str] = (),
    ablate: bool = False,
) -> Report:
    """With `ablate`, the report also has `variants`: a score for each choice of the parts."""
    require_format(details)
    if unknown := set(without) - set(PARTS):
        raise KgvqaError(f"There is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    number = task.one_fold(fold)
    with Engine(workspace, run=run, model=own, cache_texts=True) as engine:
        has = {"vlm": engine.vlm, "graph": True, "run": engine.run}
        parts = tuple(each for each in PARTS if has[each] and each not in without)
        if not parts:
            raise KgvqaError("No part is left to answer. Leave out a --without.")
        dataset = require_dataset(workspace, task)
        scored, files = _with_photos(workspace, task, dataset, number, split)
        _require_unseen(workspace, engine, run, parts, dataset, scored)
        if "graph" in parts or run is None:
            require_graph(workspace)
        names = [" + ".join(each) for each in _subsets(parts)] if ablate else [" + ".join(parts)]
        names += [MODEL_ALONE] * (ablate and "vlm" in parts)
        answers = answered(engine, task, [(q, files[q.image]) for q in scored.questions], names)
        info, stems = engine.health(), _stems(task, dataset, number)
        reports = []
        for name in names:
            used = name.split()
            facts = {
                "pipeline": name,
                "vlm": engine.vlm.name if engine.vlm and "vlm" in used else None,
                "with_run": run if "run" in used else None,
                "visual_input": f"pixels, through {engine.images.extractor.identity}",
                "graph": asdict(info) if info and "graph" in used else None,
                "refused": sum(each.answer is None for each in answers[name]),
            }
            part = _spelt(number, scored, answers[name], stems)
            hint = _hint(engine, task) if "vlm" in used else {}
            reports.append(
                (reported(workspace, task, f"{task.name}-pipeline", facts | hint, [part]), part)
            )
    report, part = reports[0]
    if ablate:
        keys = "pipeline", "accuracy", "interval", "calibration_error", "refused", "predictions"
        report["variants"] = [{key: each.get(key) for key in keys} for each, _ in reports]
    return with_details(report, details, workspace, task, [part])


def answered(
    engine: Engine, task: Task, asked: Sequence[tuple[Question, Path]], names: Sequence[str]
) -> dict[str, list[Answer]]:
    """By each variant's name. All that is asked of one photo is asked together."""
    answers = defaultdict[str, dict[int, Answer]](dict)
    with progress("Answering", len(asked)) as advance:
        for n in sorted(range(len(asked)), key=lambda n: asked[n][1]):
            question, file = asked[n]
            [sample] = engine.samples([checked({"question": question.text, "image": file})])
            sample = sample._replace(choices=question.choices)
            held_out = fold_of(question) if task.name in _FITTED else None
            for name in names:
                answers[name][n] = _answer(engine, sample, name, held_out)
            advance(1)
    return {name: [each[n] for n in range(len(asked))] for name, each in answers.items()}


def _answer(engine: Engine, sample: Sample, name: str, held_out: int | None) -> Answer:
    if name == MODEL_ALONE:
        return _by_the_model(engine, sample)
    variant = Variant(frozenset(PARTS) - set(name.split()), held_out)
    if "vlm" not in variant.without or not sample.choices:
        return engine.ask_samples([sample], [_CITATIONS], variant)[0]
    # The graph and a run know no choices. Theirs is the best that they name, or else the first.
    [answer] = engine.ask_samples([sample._replace(choices=())], [_CITATIONS], variant)
    choices = {answer_key(each): each for each in sample.choices}
    keys = map(answer_key, [answer.answer or "", *(each.answer for each in answer.runners_up)])
    choice = next((choices[key] for key in keys if key in choices), sample.choices[0])
    if answer_key(choice) == answer_key(answer.answer or ""):
        return answer._replace(answer=choice, runners_up=[])
    return Answer(choice, 1 / len(choices), [], [], [], [], [], None)


def _by_the_model(engine: Engine, sample: Sample) -> Answer:
    """Its likeliest answer or choice, with its own probability."""
    assert engine.vlm and sample.photo
    prompt = Prompt(sample.photo, sample.question, choices=sample.choices)
    scores = own_answers(engine.vlm, prompt)
    if sample.choices and (given := engine.vlm.score(prompt, sample.choices)):
        scores = dict(zip(sample.choices, given, strict=True))
    guesses = [Guess(x, math.exp(scores[x])) for x in sorted(scores, key=lambda x: -scores[x])]
    best, confidence = guesses[0] if guesses else (None, 0)
    return Answer(best, confidence, [], guesses[1:], [], [], [], None)


def _subsets(parts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return (each for size in range(len(parts), 0, -1) for each in combinations(parts, size))


def _with_photos(
    workspace: Workspace, task: Task, dataset: Dataset, fold: Fold, name: str | None
) -> tuple[splits.Scored, dict[str, Path]]:
    split = splits.split_named(task, dataset.splits, name or task.scored_split, fold)
    whole = dataset.split(split)
    files = task.reader.image_files(
        storage.folders_of(workspace, task.name), {q.image for q in whole}
    )
    if not (questions := [each for each in whole if each.image in files]):
        raise KgvqaError(
            f"The pipeline looks at photos, and {task.name} {split} has none. Run `kgvqa ingest "
            f"dataset {task.name} --from DIR` with the pictures in DIR."
        )
    is_partial = len(questions) < len(whole) or splits.leaves_out(task, dataset.questions, fold)
    return splits.Scored(split, questions, is_partial), files


def _require_unseen(
    workspace: Workspace,
    engine: Engine,
    name: str | None,
    parts: Collection[str],
    dataset: Dataset,
    scored: splits.Scored,
) -> None:
    model = engine.vlm.name if engine.vlm and "vlm" in parts else ""
    if scored.split in (learnt_splits(model, dataset.name) or ()):
        raise KgvqaError(
            f"{model} was trained on questions of {dataset.name} {scored.split}, so that is no "
            "test. Choose another --split, or pass --without vlm."
        )
    if (run := engine.run) and "run" in parts:
        splits.untrained(scored.split, trained_splits(run.origin, dataset.name))
        require_unseen_by(run, str(name), workspace, dataset, scored)


def _hint(engine: Engine, task: Task) -> Report:
    hints = []
    if task.name in _FITTED:
        hints.append(
            f"The weighing was fitted to some of {task.name}'s photos, so it is cross-validated: "
            "each photo is scored with weights that were fitted without it."
        )
    if engine.vlm and learnt_splits(engine.vlm.name, task.name) is None:
        hints.append("Check that the model was not trained on these questions.")
    return {"hint": " ".join(hints)} if hints else {}


def _stems(task: Task, dataset: Dataset, fold: Fold) -> Mapping[str, str]:
    """OK-VQA's references are stems. The training split shows how they are made."""
    training = dataset.split(task.train_split(fold))
    return usual_stems(
        Counter(
            x for q in training for x in map(Spelling, q.answers, q.written_answers, strict=True)
        )
    )


def _spelt(
    fold: Fold, scored: splits.Scored, answers: Sequence[Answer], stems: Mapping[str, str]
) -> Answered:
    """A refusal is the empty answer, which is always wrong."""
    ranked = [[each.answer or "", *(x.answer for x in each.runners_up)] for each in answers]
    return Answered(
        fold,
        *scored,
        [[stemmed(text, stems) for text in each] for each in ranked],
        [each.confidence for each in answers],
        [each.paths for each in answers],
    )
