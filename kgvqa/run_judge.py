"""A trained run as the judge of a question's evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ingest.detections import Picture
from kg.errors import KgvqaError
from kgvqa import vision
from kgvqa.answering import RUNNERS_UP, EvidenceJudge, Guess, Verdict
from kgvqa.path_encoding import GraphPathEncoder
from kgvqa.preparation import Asked, RegionTables, sentence_encoder
from kgvqa.regions import DESCRIPTOR_WIDTH
from kgvqa.run_inputs import Inputs, with_likeness
from kgvqa.tagging import Tagger
from retrieval.evidence import Case, Evidence
from retrieval.retriever import Retriever
from retrieval.text import Floats, TextEncoder
from supervqa.examples import Examples
from supervqa.metrics import normalise_vqa
from supervqa.run import PATH_ENCODER, Prediction, Run
from supervqa.settings import ModelSettings
from supervqa.super.heads import EvidenceHead

# "sofa" may cite what speaks for "couch", as the model itself lets it share in that evidence.
_SAME_THING = 0.7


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
        predictions = run.predict(
            self._examples(pictures, cases, evidence), count=2 * (1 + RUNNERS_UP)
        )
        answers = (prediction.answers[0].display for prediction in predictions)
        texts = list(dict.fromkeys(chain(answers, *(each.candidates for each in evidence))))
        vectors = dict(zip(texts, self._text.encode(texts), strict=True))
        knows_own_facts = bool((run.origin["graph"] or {}).get("files"))
        verdicts = []
        for prediction, picture, case, clues in zip(
            predictions, pictures, cases, evidence, strict=True
        ):
            verdict = Verdict(distinct_guesses(prediction), _support(prediction, clues, vectors))
            if not knows_own_facts and clues.settles_P2.any():
                # The run would rather give an answer that it has learnt than the user's.
                [verdict] = self._without_run([picture], [case], [clues])
            gates = prediction.gates_TMM
            verdicts.append(verdict._replace(gates=None if gates is None else gates.tolist()))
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
        tables.add_cases(list(map(Asked, (c.question for c in cases), pictures)), cases, evidence)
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


def _support(prediction: Prediction, evidence: Evidence, vectors: Mapping[str, Floats]) -> Floats:
    texts = prediction.answers[0].display, *evidence.candidates
    vectors_TE = np.stack([vectors[text] for text in texts])
    likeness_C = np.vecdot(vectors_TE[1:], vectors_TE[0])
    is_meant_C = likeness_C >= likeness_C.max(initial=_SAME_THING) - 1e-3
    count = len(evidence.ends_P2)
    # The paper's head does not weigh paths one by one, so they keep their order.
    by_rank_P1 = 1 / np.arange(1, count + 1)[:, None]
    support_P2 = by_rank_P1 if prediction.support_P2 is None else prediction.support_P2[:count]
    support_P: Floats = (is_meant_C[evidence.ends_P2] * np.asarray(support_P2)).sum(1)
    return support_P


def distinct_guesses(prediction: Prediction) -> list[Guess]:
    """A benchmark may tell "Pizza." from "a pizza". People are shown the likelier one."""
    guesses: dict[str, Guess] = {}
    for answer, confidence in zip(prediction.answers, prediction.confidences, strict=True):
        shown = answer.display.lower().rstrip(".")
        guesses.setdefault(normalise_vqa(shown), Guess(shown, confidence))
    return list(guesses.values())[: 1 + RUNNERS_UP]
