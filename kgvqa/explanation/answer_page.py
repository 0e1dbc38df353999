"""An answer as a file to open in a browser, with a run's routes and a map of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.datasets.records import Question
from kg.errors import KgvqaError, NoGraphError
from kg.files import replace_text
from kgvqa import page
from kgvqa.console import say
from kgvqa.datasets import storage
from kgvqa.datasets.tasks import task_named
from kgvqa.engine import Engine
from kgvqa.requests import Request
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest

if TYPE_CHECKING:
    from supervqa.run import Run

MAPPED_QUESTIONS = 400
_FEWEST_TO_MAP = 4
_GROUPS = 10


def explain(
    workspace: Workspace,
    request: Request | None,
    run: str | None,
    model: str | None,
    citations: int,
    file: Path | None,
) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    report: dict[str, Any] = {}
    with Engine(workspace, run=run, model=model, cache_texts=True) as engine:
        gates = None
        if request:
            [answer] = engine.ask_batch([request], k=citations)
            report, gates = answer.to_json(), answer.gates
            photo = None if request.image is None else page.preview(request.image)
            shown = {"question": request.question, "result": report, "photo": photo}
        if engine.run and gates:
            shown["routes"] = {"modules": engine.run.model.routed_modules, "gates": gates}
        if engine.run and (gates or not request):
            try:
                shown["map"] = _route_map(workspace, engine.run, engine.images, gates)
            except (KgvqaError, OSError) as error:
                if not request:
                    raise
                say(f"The page has no map of routes. {error}")
    return written(report, shown, file)


def written(report: dict[str, Any], shown: dict[str, Any], file: Path | None) -> dict[str, Any]:
    names = (Path(f"explanation{f'-{n}' if n > 1 else ''}.html") for n in count(1))
    file = file or next(name for name in names if not name.exists())
    replace_text(file, page.explanation(shown))
    return report | {"file": str(file.resolve()), "routes": shown.get("routes")}


def _route_map(workspace: Workspace, run: Run, images: ImagePipeline, gates: Any) -> dict[str, Any]:
    """t-SNE of the gates for some of the questions that the run is scored on."""
    from sklearn.manifold import TSNE

    from kgvqa.inputs.dataset_tensors import DatasetTensors

    name = run.origin["dataset"]
    if not run.model.has_router:
        raise KgvqaError(
            "This run has no router, so there are no routes to map. Explain a question with it, "
            "or give a run that has one."
        )
    split = task_named(name).test_split(run.origin["fold"])
    dataset = storage.load_dataset(workspace, name)
    if dataset is None or len(dataset.available(split)) < _FEWEST_TO_MAP:
        raise KgvqaError(
            f"A map of routes needs {_FEWEST_TO_MAP} or more questions of {name} {split}. "
            f"Run `kgvqa ingest dataset {name}`."
        )
    questions = sorted(dataset.available(split), key=lambda q: digest(q.id))[:MAPPED_QUESTIONS]
    if run.config.model.paths and workspace.graph_store.info() is None:
        raise NoGraphError(workspace.graph_store.place)  # preparation would download ConceptNet
    tensors = DatasetTensors.of_run(workspace, replace(dataset, questions=questions), run, images)
    outputs = run.predict(tensors.examples(questions, run.vocabulary))
    routes = np.array([*(each.gates_TMM for each in outputs), *([gates] if gates else [])])
    tsne = TSNE(perplexity=min(30, (len(routes) - 1) / 3), init="random", random_state=0)
    places = tsne.fit_transform(routes.reshape(len(routes), -1)).astype(float)
    places = ((places - places.min(0)) / np.ptp(places, axis=0).clip(1e-9)).round(4).tolist()
    points = [
        {"at": place, "question": question.text, "group": group}
        for place, question, group in zip(places, questions, _groups(questions), strict=False)
    ]
    return {"data": f"{name} {split}", "points": points, "here": places[-1] if gates else None}


def _groups(questions: Sequence[Question]) -> list[str]:
    """Each question's category, or without one, its first two words."""
    kinds = [each.category or " ".join(each.text.lower().split()[:2]) for each in questions]
    common = dict(Counter(kinds).most_common(_GROUPS))
    return [kind if kind in common else "the rest" for kind in kinds]
