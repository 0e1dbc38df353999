"""A state machine's answers, with the steps that led to each."""

from collections.abc import Sequence

from ingest.detections import Picture
from kgvqa.answering import RUNNERS_UP, Answer, Seen, Step
from kgvqa.preparation import Asked, words_of
from kgvqa.run_inputs import Inputs
from kgvqa.run_verdicts import distinct_guesses
from kgvqa.scenes.graphs import Scene
from kgvqa.scenes.parser import SceneParser
from kgvqa.scenes.tables import SceneTables
from retrieval.text import TextEncoder
from supervqa.run import SCENE_PARSER, Prediction, Run
from supervqa.settings import MachineSettings


class MachineJudge:
    def __init__(self, run: Run, sizes: MachineSettings, text: TextEncoder) -> None:
        self._run, self._sizes, self._inputs = run, sizes, Inputs.of(run)
        self._reading = self._inputs.reading_encoder(text)
        self._parse = SceneParser(run.aids.get(SCENE_PARSER), text)

    def __call__(self, asked: Sequence[tuple[str, Picture]]) -> list[Answer]:
        pictures = [self._inputs.fitted(picture, self._sizes) for _, picture in asked]
        scenes = self._parse(pictures)
        parsed = dict(zip(map(id, pictures), scenes, strict=True))
        tables = SceneTables(self._sizes, lambda some: [parsed[id(each)] for each in some])
        tables.add(list(map(Asked, (question for question, _ in asked), pictures, strict=True)))
        predictions = self._run.predict(tables.examples(self._reading), 2 * (1 + RUNNERS_UP))
        return [
            traversed(words_of(question)[: self._sizes.words], scene, prediction)
            for (question, _), scene, prediction in zip(asked, scenes, predictions, strict=True)
        ]


def traversed(words: Sequence[str], scene: Scene, prediction: Prediction) -> Answer:
    assert prediction.words_NL is not None and prediction.visits_NS is not None
    steps = [
        Step(
            list(zip(words, (round(weight, 4) for weight in weights), strict=False)),
            [round(share, 4) for share in visits[: len(scene.nodes)]],
        )
        for weights, visits in zip(
            prediction.words_NL.tolist(), prediction.visits_NS.tolist(), strict=True
        )
    ]
    objects = [Seen(n.seen.label, n.seen.score, n.seen.box, []) for n in scene.nodes]
    best, *others = (
        g._replace(confidence=round(g.confidence, 4)) for g in distinct_guesses(prediction)
    )
    return Answer(*best, [], others, [], [], objects, None, steps)
