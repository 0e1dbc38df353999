"""A data set of the workspace, as `ask` would be given it."""

from ingest.detections import DetectedObject, Detections, Picture
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Sample
from kgvqa.datasets.storage import load_dataset
from kgvqa.pretrained import loading, model_names
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.workspace.layout import Workspace
from retrieval.retriever import Retriever

WORKSPACE = Workspace.from_environment()
TEXT = loading.text_encoder(model_names.text_model())
BUILDER = ContextBuilder(
    TEXT, Retriever(WORKSPACE.graph_store.open(), TEXT), ImagePipeline(WORKSPACE.graph_store).tagger
)


def labels_only(picture):
    objects = [DetectedObject(label=label) for label in picture.detections.confident_labels()]
    return Picture(detections=Detections(objects=objects))


def questions_of(name, split):
    """Each question with its picture."""
    dataset = load_dataset(WORKSPACE, name)
    return [(question, dataset.pictures[question.image]) for question in dataset.available(split)]


def samples(asked):
    return [Sample(question.text, picture, n) for n, (question, picture) in enumerate(asked)]
