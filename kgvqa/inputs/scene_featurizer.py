"""The state machine's inputs: scene graphs, and the questions that are generated from them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from ingest.datasets.records import GENERATED, Question
from ingest.detections import SceneGraph
from kg.errors import KgvqaError
from kgvqa.console import progress
from kgvqa.context.samples import Context, Sample, Seen, distinct_pictures, with_pictures
from kgvqa.datasets.dataset import Dataset
from kgvqa.inputs.featurizer import Featurizer
from kgvqa.inputs.scene_tables import SceneTables
from kgvqa.scenes import questions
from kgvqa.scenes.parser import SceneParser
from kgvqa.scenes.parser_training import parser_weights
from kgvqa.workspace.layout import Workspace
from supervqa.config import NsmConfig
from supervqa.data.artifacts import SCENE_PARSER
from supervqa.data.examples import Examples

_MOST_EACH, _NAMING_GRAPHS = 60, 1000


class SceneFeaturizer(Featurizer[NsmConfig]):
    SETTINGS = "words", "picture", "generated"

    def fit(self, workspace: Workspace, dataset: Dataset) -> object:
        pictures, text = dataset.pictures, self.builder.text
        if dataset.questions[0].choices:
            raise KgvqaError("The state machine does not pick among choices. Use --model super.")
        has_labels = (picture.detections.objects for picture in pictures.values())
        if pictures.source == "features" and not any(has_labels):
            raise KgvqaError(
                f"The features of {dataset.name} have no labels to make scene graphs from. Ingest "
                "it with --detections too, or with objects_vocab.txt beside a ten-column file."
            )
        if weights := self.artifacts.get(SCENE_PARSER) or parser_weights(workspace, dataset, text):
            self.artifacts[SCENE_PARSER] = weights
        return text.identity, self._parser.identity, questions.VERSION

    def facts(self, dataset: Dataset) -> dict[str, Any]:
        facts, is_gold = super().facts(dataset), dataset.pictures.source == "graphs"
        if self.config.picture and not is_gold:
            facts["visual_input"] = f"scene graphs predicted from {facts['visual_input']}"
        return facts | {
            "scene_graphs": "gold" if is_gold else "predicted",
            "relation_prediction": self._parser.about["report"] if self._parser.weights else None,
        }

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        """They are the nodes of a scene graph."""
        pictures = distinct_pictures(samples := with_pictures(samples, self._adapted))
        scenes = dict(zip(pictures, self._parser(list(pictures.values())), strict=True))
        objects = {
            key: [Seen(node.seen.label, node.seen.score, node.seen.box, []) for node in scene.nodes]
            for key, scene in scenes.items()
        }
        return [Context(x, objects[x.picture_id], scene=scenes[x.picture_id]) for x in samples]

    def tabulate(self, parts: Iterable[Sequence[Context]]) -> Examples:
        tables = SceneTables(self.config)
        for part in parts:
            tables.add(part)
        return tables.with_graphs(self.reading)

    @cached_property
    def _parser(self) -> SceneParser:
        return SceneParser(self.artifacts.get(SCENE_PARSER), self.builder.text)

    def generate(self, dataset: Dataset) -> list[Question]:
        """From the gold graphs of training pictures, if those are what the model is given."""
        gold, wanted = dataset.graphs, self.config.generated
        images = [name for name in sorted(gold) if gold[name].is_training]
        if not (images and wanted and dataset.pictures.source == "graphs"):
            return []

        def graph(image: str) -> SceneGraph:
            return SceneGraph.model_validate_json(gold[image].graph)

        names = [
            o.label for image in images[:_NAMING_GRAPHS] for o in graph(image).objects if o.box
        ]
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
