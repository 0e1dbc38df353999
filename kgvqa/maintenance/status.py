"""What a workspace holds. This imports no model library, so it answers at once."""

from dataclasses import asdict
from typing import Any

from kgvqa.maintenance import disk
from kgvqa.workspace import listings
from kgvqa.workspace.layout import Workspace, user_cache


def describe(workspace: Workspace) -> dict[str, Any]:
    store = workspace.graph_store
    graph = store.info()
    return {
        "home": str(workspace.home),
        "cache": str(user_cache()),
        "store": store.place,
        "graph": asdict(graph) if graph else None,
        "example_things": len(store.examples.things()),
        "datasets": listings.datasets(workspace),
        "runs": listings.accuracies(workspace),
        "disk": disk.usage(workspace),
    }
