"""A data set's generated questions, from the gold graphs of its training pictures."""

from ingest.datasets.records import GENERATED, Question
from ingest.detections import SceneGraph
from kgvqa.console import progress
from kgvqa.datasets.dataset import Dataset
from kgvqa.scenes import questions

_MOST_EACH, _NAMING_GRAPHS = 60, 1000


def generated_questions(dataset: Dataset, wanted: int) -> list[Question]:
    """Numbered from 0. There are none unless gold graphs are what the model is given."""
    gold = dataset.graphs
    if not (wanted and dataset.pictures.source == "graphs"):
        return []
    images = [name for name in sorted(gold) if gold[name].is_training]

    def graph(image: str) -> SceneGraph:
        return SceneGraph.model_validate_json(gold[image].graph)

    names = [o.label for image in images[:_NAMING_GRAPHS] for o in graph(image).objects if o.box]
    made: list[Question] = []
    with progress("Generating questions", len(images)) as advance:
        for done, image in enumerate(images):
            count = min(_MOST_EACH, -(-(wanted - len(made)) // (len(images) - done)))
            for text, answer in questions.generated(graph(image), count, names, image):
                made.append(
                    Question(
                        id=len(made),
                        image=image,
                        text=text,
                        answers=[answer],
                        written_answers=[answer],
                        category=None,
                        splits=[GENERATED],
                    )
                )
            advance(1)
    return made
