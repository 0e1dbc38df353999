"""A trained run as the judge of a question's evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ingest.detections import Picture
from kg.errors import KgvqaError
from kgvqa import vision
from kgvqa.answering import RUNNERS_UP, EvidenceJudge, Verdict
from kgvqa.path_encoding import GraphPathEncoder
from kgvqa.preparation import Asked, RegionTables, sentence_encoder
from kgvqa.regions import DESCRIPTOR_WIDTH
from kgvqa.run_inputs import Inputs, with_likeness
from kgvqa.run_verdicts import verdicts_of, within
from kgvqa.tagging import Tagger
from retrieval.evidence import Case, Evidence
from retrieval.retriever import Retriever
from retrieval.text import TextEncoder
from supervqa.examples import Examples
from supervqa.run import PATH_ENCODER, Run
from supervqa.settings import ModelSettings
from supervqa.super.heads import EvidenceHead


class RunJudge:
    """`text` is the run's text model. `tagger` is called only for pictures from pixels."""

    def __init__(
        self,
        run: Run,
        sizes: ModelSettings,
        text: TextEncoder,
        retriever: Retriever | None,
        tagger: Callable[[], Tagger],
    ) -> None:
        self._run, self._sizes = run, sizes
        self._inputs = inputs = Inputs.of(run)
        self._text = text
        self._tagger = tagger
        self._without_run = EvidenceJudge(tagger)
        self._reading = reading = inputs.reading_encoder(text)
        if run.model.shapes.choices:
            raise KgvqaError("This run picks one of a question's choices. Ask with another run.")
        if isinstance(head := run.model.head, EvidenceHead) and isinstance(reading, TextEncoder):
            # The answers are most of the words and concepts that questions will bring up.
            answers = [answer.display for answer in run.vocabulary.answers]
            reading.learn(answers, head.answers_AE.cpu().numpy())
        weights = run.aids.get(PATH_ENCODER)
        encoder = GraphPathEncoder(retriever, weights) if retriever and weights else None
        self._path_encoder = encoder or sentence_encoder(text)

    def fitted(self, picture: Picture) -> Picture:
        self._inputs.require(vision.extractor() if picture.features else None)
        return self._inputs.fitted(picture, self._sizes)

    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]:
        run = self._run
        given, their_evidence = within(self._sizes.paths, cases, evidence, self._text)
        examples = self._examples(pictures, given, their_evidence)
        predictions = run.predict(examples, count=2 * (1 + RUNNERS_UP))
        knows_own_facts = bool((run.origin["graph"] or {}).get("files"))
        verdicts = []
        for verdict, picture, case, clues in zip(
            verdicts_of(predictions, their_evidence, self._text),
            pictures,
            cases,
            evidence,
            strict=True,
        ):
            if not knows_own_facts and clues.settles_P2.any():
                # The run would rather give an answer that it has learnt than the user's.
                [settled] = self._without_run([picture], [case], [clues])
                verdict = settled._replace(gates=verdict.gates)
            verdicts.append(verdict)
        return verdicts

    def _examples(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> Examples:
        run, features_XF = self._run, None
        if self._inputs.extractor:
            shapes = run.model.shapes
            width = shapes.region_width - shapes.text_width - DESCRIPTOR_WIDTH
            pictures, features_XF = _with_store(pictures, width)
        tables = RegionTables(self._sizes, features_XF is not None)
        tables.add_cases(
            list(map(Asked, (c.question for c in cases), pictures, strict=True)), cases, evidence
        )
        examples = replace(tables.examples(self._reading, self._path_encoder), features=features_XF)
        if examples.looks_RV is None:
            return examples
        return with_likeness(examples, run.vocabulary, self._tagger())


def _with_store(pictures: Sequence[Picture], width: int) -> tuple[list[Picture], Tensor]:
    """A feature store in memory, and the pictures with their places in it."""
    content, placed = bytearray(2 * width), []
    for picture in pictures:
        rows = len(content) // (2 * width), len(picture.feature_rows)
        placed.append(picture.model_copy(update={"stored_rows": rows}))
        content += picture.features or b""
    return placed, torch.frombuffer(content, dtype=torch.half).view(-1, width)
