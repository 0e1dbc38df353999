"""The names that `kgvqa` exports."""

from kg.errors import KgvqaError, UnavailableError
from kg.neo4j.server import Neo4jServer
from kg.paths import Edge, GraphPath
from kg.store import GraphInfo
from kgvqa.answering import Answer, Guess, Seen, Step
from kgvqa.engine import Engine
from kgvqa.queries import Request
from kgvqa.workspace import Workspace
from retrieval.knowledge import Knowledge
from retrieval.retriever import Retrieved

__all__ = [
    "Answer",
    "Edge",
    "Engine",
    "GraphInfo",
    "GraphPath",
    "Guess",
    "KgvqaError",
    "Knowledge",
    "Neo4jServer",
    "Request",
    "Retrieved",
    "Seen",
    "Step",
    "UnavailableError",
    "Workspace",
]
