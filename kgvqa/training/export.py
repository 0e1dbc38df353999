"""`kgvqa prepare`: a folder that `python -m supervqa` trains from, on any host."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kg.errors import KgvqaError
from kg.files import locked, staged
from kgvqa.datasets.tasks import task_named
from kgvqa.training.jobs import jobs_of
from kgvqa.training.plans import Plan
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest

_STAMP = "key.txt"


def prepare(workspace: Workspace, plan: Plan, folder: Path | None) -> dict[str, Any]:
    task = task_named(plan.dataset)
    if len(task.chosen_folds(plan.fold)) > 1:
        raise KgvqaError("A prepared folder holds one fold. Give --fold a number.")
    [job] = jobs_of(workspace, plan)
    scored = job.scored
    key = digest(job.key, job.config.overrides(), scored and scored.split, bool(job.own))
    folder = (folder or workspace.prepared / f"{job.label}-{key[:8]}").resolve()
    with locked(workspace.cache / "prepared" / f"{digest(str(folder))}.lock"):
        if not folder.exists() or not any(folder.iterdir()):
            data = job.data()
            facts = {
                "dataset": task.name,
                "split": scored and scored.split,
                "rule": task.rule.name,
                "partial": bool(scored and scored.partial),
                **job.tensors.facts,
            }
            about: dict[str, Any] = {
                "name": job.label,
                "key": job.key,
                "layout": task.layout,
                "facts": facts,
            }
            about["own_model"] = bool(job.own)
            vocabulary = data.training_set.vocabulary
            questions = scored and job.sets.evaluation_set(scored.questions, vocabulary)
            with staged(folder) as staging:
                replace(data, evaluation_set=questions, about=about).save(staging)
                (staging / _STAMP).write_text(key)
        elif not (folder / _STAMP).exists() or (folder / _STAMP).read_text() != key:
            raise KgvqaError(f"{folder} holds something else. Give --output a new folder.")
    return {
        "folder": str(folder),
        "bytes": sum(path.stat().st_size for path in folder.iterdir() if path.is_file()),
        "training_questions": len(job.questions),
        "split": scored and scored.split,
        "questions": len(scored.questions) if scored else 0,
    }
