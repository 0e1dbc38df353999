"""From a photo to cited answers, in a workspace of the demo's own."""

import os
import shlex
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kgvqa.console import say
from kgvqa.demo.starter import generated_dataset, starter_graph
from kgvqa.engine import Engine
from kgvqa.graph.facts import ingest_facts
from kgvqa.inputs.dataset_tensors import DatasetTensors
from kgvqa.inputs.spec import InputSpec
from kgvqa.training.jobs import Job
from kgvqa.training.runner import trained
from kgvqa.workspace.layout import Workspace
from supervqa.config import Execution
from supervqa.metrics import FVQA_RULE
from supervqa.presets import PRESETS

QUESTIONS = (
    "Who supplies the spoon?",
    "Which object is used for stirring?",
    "What colour is the saucer?",
    "What is the dog doing?",
)
"""For the spreadsheet, for the graph, for looking, and one that is refused."""
SPREADSHEET = Path(__file__).with_name("stock.csv")
PICTURE = Path(__file__).with_name("coffee.jpg")
SMALL_MODEL = (
    "width=64",
    "text_model=small",
    "regions=8",
    "paths=5",
    "epochs=5",
    "learning_rate=0.003",
    "batch_size=32",
    "calibrate=false",
)


def run_demo(users_workspace: Workspace) -> dict[str, Any]:
    workspace = Workspace(users_workspace.demo)
    say(f"1/3 Loading the model-written starter graph and a spreadsheet into {workspace.home}")
    graph = starter_graph()
    workspace.graph_store.publish(graph)
    ingest_facts(workspace, SPREADSHEET, SPREADSHEET.name)

    say("2/3 Finding the objects in a rendered picture")
    seen = Engine(workspace).look(PICTURE)

    say("3/3 Training a small SUPER on questions generated from the graph")
    dataset = generated_dataset(graph)
    config = PRESETS["default"].changed(SMALL_MODEL)
    tensors = DatasetTensors(
        workspace, dataset, InputSpec.chosen(dataset, config.model), config.model
    )
    job = Job(
        tensors=tensors, rule=FVQA_RULE, config=config, preset="small", questions=dataset.questions
    )
    run, _ = trained(job, Execution())
    with Engine(workspace, run=run, cache_texts=True) as engine:
        answers = [engine.ask(question, image=PICTURE).to_json() for question in QUESTIONS]
    command = _command()
    return {
        "graph": asdict(graph.info),
        "spreadsheet": str(SPREADSHEET),
        "photo": str(PICTURE),
        "objects": list(seen.confident_labels()),
        "questions": [{"question": q, **a} for q, a in zip(QUESTIONS, answers, strict=True)],
        "next": [
            f"{command} ingest conceptnet",
            f'{command} ask --question "What is this animal known for?" --image PHOTO.jpg',
            f"{command} train --dataset fvqa",
        ],
    }


def _command() -> str:
    """How to call kgvqa from the user's shell: `make demo` leaves it off the PATH."""
    script = Path(sys.executable).with_name("kgvqa")
    if shutil.which("kgvqa") or not script.exists():
        return "kgvqa"
    return shlex.quote(os.path.relpath(script))
