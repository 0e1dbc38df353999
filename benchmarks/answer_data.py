"""A data set of the workspace, as `ask` would be given it."""

from ingest.detections import DetectedObject, Detections, Picture
from kgvqa import model_names, pretrained
from kgvqa.cases import Investigator
from kgvqa.catalogue import load_dataset
from kgvqa.workspace import Workspace
from retrieval.retriever import Retriever

WORKSPACE = Workspace.from_environment()
TEXT = pretrained.text_encoder(model_names.text_model())
INVESTIGATOR = Investigator(Retriever(WORKSPACE.graph_store.open(), TEXT))


def labels_only(picture):
    objects = [DetectedObject(label=label) for label in picture.detections.confident_labels()]
    return Picture(detections=Detections(objects=objects))


def questions_of(name, split):
    """Each question with its picture."""
    dataset = load_dataset(WORKSPACE, name)
    return [(question, dataset.pictures[question.image]) for question in dataset.available(split)]


def cases_of(asked):
    return [case for case, _ in INVESTIGATOR.cases([(q.text, p.detections) for q, p in asked])]
