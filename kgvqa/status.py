"""What a workspace holds. This imports no model library, so it answers at once."""

from dataclasses import asdict
from typing import Any

from kgvqa.workspace import Workspace, user_cache


def describe(workspace: Workspace) -> dict[str, Any]:
    store = workspace.graph_store
    graph = store.info()
    return {
        "home": str(workspace.home),
        "cache": str(user_cache()),
        "store": store.place,
        "graph": asdict(graph) if graph else None,
        **(_catalogued(workspace) if workspace.has_catalogue else {"datasets": [], "runs": []}),
    }


def _catalogued(workspace: Workspace) -> dict[str, Any]:
    import sqlalchemy as sa

    from kgvqa.database import transaction
    from kgvqa.schema import datasets, evaluations, runs

    latest = sa.select(evaluations.c.run, evaluations.c.split, evaluations.c.accuracy)
    with transaction(workspace) as connection:
        scores = connection.execute(latest.order_by(evaluations.c.created)).all()
        sets = connection.execute(sa.select(*(c for c in datasets.c if c.name != "created")))
        trained = sa.select(runs.c.name, runs.c.dataset).order_by(runs.c.created)
        return {
            "datasets": [dict(row) for row in sets.mappings()],
            "runs": [
                {**run, "accuracy": {s.split: s.accuracy for s in scores if s.run == run["name"]}}
                for run in connection.execute(trained).mappings()
            ],
        }
