"""Training runs in a workspace. The same command always names the same run, and resumes it."""

import shutil

from kg.files import staged
from kgvqa.evaluation import score_runs
from kgvqa.jobs import jobs_of
from kgvqa.plans import Plan
from kgvqa.scoring import Report
from kgvqa.tasks import task_named
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.files import run_lock
from supervqa.run import Run
from supervqa.settings import Execution
from supervqa.teaching import run_name
from supervqa.team import Team, launched


def train(
    workspace: Workspace,
    plan: Plan,
    execution: Execution = Execution(),  # noqa: B008
) -> Report | None:
    """The report. Of the processes that `torchrun` starts, only the first gets it."""
    return launched(execution.devices, _train, workspace, plan, execution)


def _train(workspace: Workspace, plan: Plan, execution: Execution) -> Report | None:
    jobs = jobs_of(workspace, plan)
    first, task = jobs[0], task_named(plan.dataset)
    # Before the team is joined, whose members would not wait for each other that long.
    first.prepared.ensure()
    folders = [job.trained(execution) for job in jobs]
    if not Team.joined().leads:
        return None
    folder = folders[0]
    if len(jobs) > 1:
        label = first.label.replace(f"fold{first.fold}", "all")
        key = digest([each.name for each in folders])
        folder = workspace.runs / run_name(label, key, first.settings, first.own)
        with run_lock(folder):
            if not folder.exists():
                with staged(folder) as staging:
                    for job, each in zip(jobs, folders, strict=True):
                        shutil.copytree(each, staging / f"fold{job.fold}")
        first.record(folder, [job.fold for job in jobs])
    runs = [Run.load(each, first.own) for each in folders]
    return score_runs(first.prepared, task, folder, runs, [job.scored for job in jobs])
