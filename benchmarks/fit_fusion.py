"""Fit `kgvqa/answering/fusion.json`, in a workspace with ConceptNet and an OK-VQA run.

python -m benchmarks.fit_fusion DATA RUN

The default model has learnt OK-VQA's training questions, so its val questions are used, and each
fold of the photos also gets weights that were fitted without it. The rest is from training splits:
FVQA's fold 0, a quarter of GQA's photos, and FVQA's questions asked about other photos, where the
thing is mostly not there.
"""

import json
import random
import re
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from benchmarks.photo_questions import score, with_photos
from kgvqa import Engine, Request
from kgvqa.answering import fusion
from kgvqa.answering.fusion import FOLDS, Fusion, features_of, terms_of
from kgvqa.answering.photo_answerer import PhotoAnswerer
from kgvqa.answering.run_answerer import RunAnswerer
from kgvqa.context.builder import ContextBuilder
from kgvqa.evaluation.pipeline_scores import fold_of
from kgvqa.inputs.spec import InputSpec
from kgvqa.pretrained import loading, model_names
from kgvqa.workspace.layout import Workspace
from retrieval.queries.grammar import parse
from retrieval.retriever import Retriever
from supervqa.metrics import calibration_error

RANKING = """log_model, model, near_model, log_model * chooses, log_model * about, graph * chooses,
    log_graph * linked, log_graph * chooses, log_graph * about, supported, linked, linked * chooses,
    log_run, near_run, log_run * seen, seen, seen * chooses, seen * points, seen * about, likeness,
    likeness * chooses, subject * points, named, named * alternatives, partly_named, near_question,
    length"""
CALIBRATION = """one, share, model, log_model, log_graph, supported, supported * chooses, linked,
    log_run, chooses, finds_nothing, about, yes_or_no, alternatives, counts, colour, reads,
    explains, length"""
CLOSED_KINDS = "yes_or_no", "alternatives", "counts", "colour"
RANKING_PENALTY, CALIBRATION_PENALTY = 2e-3, 1e-3
MISMATCHED = 70


class Case(NamedTuple):
    source: str
    fold: int
    features: dict
    scores_C: np.ndarray


def questions(data):
    fvqa, gqa = with_photos(data, "fvqa", "train0"), with_photos(data, "gqa", "train")
    photos, chance = sorted({question.image for question, _ in gqa})[::4], random.Random(0)
    things = [
        (question, file)
        for question, file in fvqa
        if parse(question.text).asks_for_a_thing
        and {"person", "people", "man"}.isdisjoint(question.answers[0].split())
    ]
    pairs = [(each, chance.choice(things)) for each in chance.sample(things, MISMATCHED)]
    return {
        "okvqa": with_photos(data, "okvqa", "val"),
        "fvqa": fvqa,
        "gqa": [each for each in gqa if each[0].image in photos],
        "mismatched": [(replace(q, image=other.image), file) for (q, _), (other, file) in pairs],
    }


def cases(sources, run):
    """For each choice of parts. A question's go together, as they share the model's pass."""
    engine, text = Engine(run=run, cache_texts=True), loading.text_encoder(model_names.text_model())
    retriever = Retriever(Workspace.from_environment().graph_store.open(), text)
    builders = {
        has_graph: ContextBuilder(
            text, retriever if has_graph else None, engine.images.tagger, own_facts=False
        )
        for has_graph in (True, False)
    }
    runs = {True: RunAnswerer(engine.run, InputSpec.of(engine.run), builders[True]), False: None}
    found = defaultdict(list)
    for source, asked in sources.items():
        for question, file in asked:
            samples = engine.samples([Request(question=question.text, image=file)])
            for has_graph, has_run in product(builders, runs):
                answerer = PhotoAnswerer(engine.vlm, builders[has_graph], runs[has_run])
                [each] = answerer.proposals(answerer.propose(answerer.find_subjects(samples)))
                if listed := each.candidates.listed:
                    features = features_of(each.sample, each.candidates, text)
                    scores_C = np.array([score(x.text, question) for x in listed], float)
                    case = Case(source, fold_of(question), features, scores_C)
                    found[has_graph, has_run].append(case)
    return found


def chosen(terms, has_graph, has_run):
    absent = ["graph", "linked", "supported"] * (not has_graph) + ["run"] * (not has_run)
    listed = [term.strip() for term in terms.split(",")]
    return [term for term in listed if not any(part in term for part in absent)]


def minimised(loss, terms, penalty):
    """A fact or the run only ever speaks for an answer, so a cited fact raises its confidence."""

    def penalised(weights_F):
        value, gradient_F = loss(weights_F)
        return value + penalty * weights_F @ weights_F, gradient_F + 2 * penalty * weights_F

    lows = {term: 0 for term in terms if re.search("graph|linked|supported|^log_run$", term)}
    bounds = [((lows | {"supported": 0.05}).get(term), None) for term in terms]
    found = minimize(penalised, np.zeros(len(terms)), jac=True, bounds=bounds)
    return dict(zip(terms, found.x.round(3).tolist(), strict=True))


def fitted(cases, parts):
    terms = chosen(RANKING, *parts)
    answerable = [x for x in cases if x.scores_C.any() and x.source != "mismatched"]
    most = max(len(each.scores_C) for each in answerable)
    terms_BCF, scores_BC = (
        np.zeros((len(answerable), most, len(terms))),
        np.full((len(answerable), most), -1.0),
    )
    for n, each in enumerate(answerable):
        terms_BCF[n, : len(each.scores_C)] = terms_of(each.features, terms)
        scores_BC[n, : len(each.scores_C)] = each.scores_C
    padding_BC, scores_BC = -1e4 * (scores_BC < 0), scores_BC.clip(0) / len(answerable)

    def ranking_loss(weights_F):
        shares_BC = log_softmax(terms_BCF @ weights_F + padding_BC, 1)
        errors_BC = np.exp(shares_BC) * scores_BC.sum(1, keepdims=True) - scores_BC
        return -(scores_BC * shares_BC).sum(), np.einsum("bc,bcf->f", errors_BC, terms_BCF)

    ranker = Fusion(minimised(ranking_loss, terms, RANKING_PENALTY), {})
    terms = chosen(CALIBRATION, *parts)
    # GQA's one reference to an open question counts many right answers as wrong.
    cases = [x for x in cases if x.source != "gqa" or any(x.features[k][0] for k in CLOSED_KINDS)]
    firsts = [(each, ranker.shares(each.features).argmax()) for each in cases]
    terms_BF = np.array([terms_of(ranker.with_shares(x.features), terms)[n] for x, n in firsts])
    scores_B = np.array([each.scores_C[n] for each, n in firsts])

    def calibration_loss(weights_F):
        odds_B = terms_BF @ weights_F
        value = -np.mean(scores_B * log_expit(odds_B) + (1 - scores_B) * log_expit(-odds_B))
        return value, (expit(odds_B) - scores_B) @ terms_BF / len(cases)

    return ranker._replace(calibration=minimised(calibration_loss, terms, CALIBRATION_PENALTY))


def fit(found):
    stored = {}
    for parts, cases in found.items():
        folds = [fitted([x for x in cases if x.fold != n], parts) for n in range(FOLDS)]
        every, results = [fitted(cases, parts), *folds], defaultdict(list)
        stored[name := fusion.parts_name(*parts)] = {
            field: {term: [each[n][term] for each in every] for term in every[0][n]}
            for n, field in enumerate(Fusion._fields)
        }
        for source, fold, features, scores_C in cases:
            first = folds[fold].shares(features).argmax()
            results[source].append((folds[fold].confidences(features)[first], scores_C[first]))
        for source, pairs in results.items():
            confidences, scores = zip(*pairs, strict=True)
            error = calibration_error(confidences, scores)
            print(f"{name}, {source}: {100 * np.mean(scores):.1f}, calibration error {error:.3f}")
    lines = json.dumps(stored).replace("], ", "],\n").replace(": {", ": {\n").replace("}, ", "},\n")
    fusion.FILE.write_text(f"{lines}\n")


if __name__ == "__main__":
    fit(cases(questions(Path(sys.argv[1])), sys.argv[2]))
