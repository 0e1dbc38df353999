"""Training runs in a workspace. The same command always names the same run, and resumes it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from kg.files import staged
from kgvqa.console import say
from kgvqa.datasets.tasks import task_named
from kgvqa.evaluation.run_scores import score_runs
from kgvqa.evaluation.scoring import Report
from kgvqa.training.epoch_bars import epoch_bars
from kgvqa.training.jobs import Job, jobs_of
from kgvqa.training.plans import Plan
from kgvqa.workspace import catalogue
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest
from supervqa.config import Execution
from supervqa.files import run_lock
from supervqa.run import Run
from supervqa.train.distributed import ProcessGroup, launched
from supervqa.train.trainer import Trainer


def train(
    workspace: Workspace,
    plan: Plan,
    execution: Execution = Execution(),  # noqa: B008
) -> Report | None:
    """The report. Of the processes that `torchrun` starts, only the first gets it."""
    return launched(execution.devices, _train, workspace, plan, execution)


def _train(workspace: Workspace, plan: Plan, execution: Execution) -> Report | None:
    jobs = jobs_of(workspace, plan)
    first = jobs[0]
    # Before the processes form their group, where they would not wait for each other that long.
    first.tensors.prepare()
    folders, runs = zip(*(trained(job, execution) for job in jobs), strict=True)
    if not ProcessGroup.current().is_main:
        return None
    folder = folders[0] if len(jobs) == 1 else _all_folds(jobs, folders)
    models = [run or Run.load(each, first.own) for run, each in zip(runs, folders, strict=True)]
    scored = [job.scored for job in jobs]
    with torch.compiler.set_stance("force_eager"):
        return score_runs(first.tensors, task_named(plan.dataset), folder, models, scored)


def trained(job: Job, execution: Execution) -> tuple[Path, Run | None]:
    """The run's folder, and the run itself unless it had been trained before."""
    folder, parent = job.folder(job.label, job.key), job.parent.run if job.parent else None
    trainer = Trainer(say=say, watch=epoch_bars, execution=execution, own=job.own, parent=parent)
    with trainer.claim(folder) as is_finished:
        run = None if is_finished else trainer.train(job.data(), folder)
    if ProcessGroup.current().is_main:
        _record(folder, [job])
    return folder, run


def _all_folds(jobs: Sequence[Job], folders: Sequence[Path]) -> Path:
    first, key = jobs[0], digest([each.name for each in folders])
    folder = first.folder(first.label.replace(f"fold{first.fold}", "all"), key)
    with run_lock(folder):
        if not folder.exists():
            with staged(folder) as staging:
                for job, each in zip(jobs, folders, strict=True):
                    shutil.copytree(each, staging / f"fold{job.fold}")
    _record(folder, jobs)
    return folder


def _record(folder: Path, jobs: Sequence[Job]) -> None:
    tensors, config, own = jobs[0].tensors, jobs[0].config, jobs[0].own
    row = {
        "name": folder.name,
        "dataset": tensors.dataset.name,
        "model": own.__name__ if own else config.model.KIND,
        "settings": config.to_json(),
        "folds": [job.fold for job in jobs if job.fold is not None],
    }
    catalogue.save_run(tensors.workspace, row)
