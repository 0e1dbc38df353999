"""The names that `kgvqa` exports."""

from kg.errors import KgvqaError, UnavailableError
from kg.info import GraphInfo
from kg.neo4j.server import Neo4jServer
from kg.paths import Edge, GraphPath
from kgvqa.answering.answer import Answer, Guess, Step, Subject, TableQuery
from kgvqa.context.samples import Seen
from kgvqa.engine import Engine
from kgvqa.requests import Request
from kgvqa.workspace.layout import Workspace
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
    "Subject",
    "TableQuery",
    "UnavailableError",
    "Workspace",
]
