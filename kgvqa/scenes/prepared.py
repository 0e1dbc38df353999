"""A data set's tensors for a state machine, with the questions that are generated for it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from ingest.datasets.records import GENERATED, Question
from ingest.detections import SceneGraph
from kg.errors import KgvqaError
from kgvqa import vision
from kgvqa.answering import Answer
from kgvqa.console import progress
from kgvqa.dataset import Dataset
from kgvqa.preparation import words_of
from kgvqa.prepared import Prepared
from kgvqa.run_inputs import Inputs
from kgvqa.scenes import questions
from kgvqa.scenes.judge import traversed
from kgvqa.scenes.parser import SceneParser
from kgvqa.scenes.parser_training import parser_weights
from kgvqa.scenes.tables import SceneTables
from kgvqa.workspace import Workspace
from supervqa.run import SCENE_PARSER, Prediction
from supervqa.settings import MachineSettings

_GENERATED_FILE = "generated_questions.json"
_MOST_EACH, _NAMING_GRAPHS = 60, 1000


class PreparedScenes(Prepared):
    """The generated questions come after the real ones, and their ids count from there."""

    sizes: MachineSettings

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        inputs: Inputs,
        sizes: MachineSettings,
        aids: Mapping[str, bytes],
    ) -> None:
        super().__init__(workspace, dataset, inputs, sizes)
        pictures = dataset.pictures
        if dataset.questions[0].choices:
            raise KgvqaError("The state machine does not pick among choices. Use --model super.")
        if pictures.source == "features" and not any(
            p.detections.objects for p in pictures.values()
        ):
            raise KgvqaError(
                f"The features of {dataset.name} have no labels to make scene graphs from. Ingest "
                "it with --detections too, or with objects_vocab.txt beside a ten-column file."
            )
        if pictures.source == "pixels":
            vision.require_extractor(dataset.name, pictures.extractor)
        weights = aids.get(SCENE_PARSER) or parser_weights(workspace, dataset, self._text)
        self.aids = {SCENE_PARSER: weights} if weights else {}
        self._parse = SceneParser(weights, self._text)

    @property
    def facts(self) -> dict[str, Any]:
        facts, is_gold = super().facts, self.dataset.pictures.source == "graphs"
        if self.sizes.picture and not is_gold:
            facts["visual_input"] = f"scene graphs predicted from {facts['visual_input']}"
        return facts | {
            "scene_graphs": "gold" if is_gold else "predicted",
            "relation_prediction": self._parse.about["report"] if self.aids else None,
        }

    @cached_property
    def generated(self) -> Sequence[Question]:
        return msgspec.json.decode(
            (self.ensure() / _GENERATED_FILE).read_bytes(), type=list[Question]
        )

    def explained(
        self, questions: Sequence[Question], predictions: Sequence[Prediction], citations: int = 5
    ) -> Iterator[Answer]:
        for (text, picture), prediction in zip(self._asked(questions), predictions, strict=True):
            [scene] = self._parse([picture])
            yield traversed(words_of(text)[: self.sizes.words], scene, prediction)

    def _row(self, question: Question) -> int:
        if GENERATED in question.splits:
            return len(self._questions) + int(question.id)
        return super()._row(question)

    def _depends_on(self) -> object:
        return self._text.identity, self._parse.identity, questions.VERSION, self.sizes.generated

    def _write(self, folder: Path) -> None:
        generated, tables = self._generate(), SceneTables(self.sizes, self._parse)
        for part in self._parts([*self._questions, *generated]):
            tables.add(part)
        tables.examples(self._reading).save(folder)
        (folder / _GENERATED_FILE).write_bytes(msgspec.json.encode(generated))

    def _generate(self) -> list[Question]:
        """From the gold graphs of training pictures, if those are what the model is given."""
        gold, wanted = self.dataset.graphs, self.sizes.generated
        images = [name for name in sorted(gold) if gold[name].is_training]
        if not (images and wanted and self.dataset.pictures.source == "graphs"):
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
