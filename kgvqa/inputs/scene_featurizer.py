"""The state machine's inputs: scene graphs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from kg.errors import KgvqaError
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
        return SceneParser(self.artifacts.get(SCENE_PARSER), self.builder.text, self.builder.tagger)
