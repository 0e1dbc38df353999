"""Fit the model that reads questions as queries, and write retrieval/queries/model.safetensors.

The topics come from catalogues/attributes.txt, and the rankers from catalogues/fitting, whose
questions have answers but no readings: every reading that gives the answer counts as right. The
reranker and the calibration are fitted to what was trained without each catalogue.
"""

import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from benchmarks import catalogue_data, conditional_logit
from benchmarks.generated_catalogues import NAMES, Generator, filled, read_topics, read_values
from kgvqa.graph.facts import ingest_facts
from kgvqa.pretrained import loading
from kgvqa.workspace.layout import Workspace
from retrieval.queries.grammar import parse
from retrieval.queries.linking import EXACT, UNKNOWN
from retrieval.queries.model import QueryModel
from retrieval.queries.ranker import ReadingBatch, ReadingRanker
from retrieval.queries.reader import Label, TableReader
from retrieval.queries.readings import COUNT, LIST, ONE_NAMED, ONE_SEEN, WHETHER
from retrieval.queries.reranker import PLAIN_FEATURES, Reranker, shortlist
from retrieval.queries.similarity import phrase_at
from retrieval.queries.topics import PICTURE, Topics
from retrieval.queries.words import content_words, is_content, stem

TEXT_MODEL = "sentence-transformers/all-mpnet-base-v2"
PAIR_MODEL = "cross-encoder/nli-deberta-v3-small"
FOLDS, RANKERS, EPOCHS, BATCH = 3, 4, 14, 32
RATE, DECAY = 5e-3, 0.1
PAIR_PENALTY = 0.1
GENERAL_QUESTIONS = 15
GENERATED_CATALOGUES, GENERATED_QUESTIONS = 64, 50


class Example(NamedTuple):
    catalogue: str
    features: object
    is_right: list[bool]
    """For no reading, and then for each."""


def fit_topics(text, half=None):
    topics = [each if half is None else each.half(half) for each in read_topics()]
    pairs = [(n, x.lower()) for n, each in enumerate(topics) for x in each.names + each.questions]
    labels, texts = map(list, zip(*pairs, strict=True))
    vectors_NE = text.encode(texts)
    classifier = LogisticRegression(alpha=0.03, max_iter=300).fit(vectors_NE, labels)
    centres_TE = np.stack([vectors_NE[np.equal(labels, n)].mean(0) for n in range(len(topics))])
    values_TE, values = np.zeros_like(centres_TE), read_values()
    for n, topic in enumerate(topics):
        if examples := values.get(topic.name):
            examples = examples if half is None else examples[half::2] or examples
            examples = [x for each in examples for x in NAMES.get(each, [filled(each)])]
            values_TE[n] = text.encode(examples).mean(0)
    asked, named = (
        Counter(s for each in topics for s in {stem(w) for w in content_words(" ".join(each[n]))})
        for n in (3, 2)
    )
    return Topics(
        classifier.coef_.astype(np.float32),
        classifier.intercept_.astype(np.float32),
        centres_TE / np.linalg.norm(centres_TE, axis=1, keepdims=True),
        values_TE,
        np.array([each.scope for each in topics], np.float32),
        {word: (asked[word], named[word]) for word in sorted(asked + named)},
    )


def loaded(catalogue, folder):
    """Its graph and its facts."""
    workspace = Workspace(folder / catalogue.name)
    for table in catalogue.tables:
        ingest_facts(workspace, table)
    return workspace.graph_store.open(), workspace.graph_store.own_facts()


def encode_ahead(catalogue, text):
    """One large batch is several times as fast as a small one for each question."""
    parsed = [parse(each["question"]) for each in catalogue.questions]
    words = [(x, n) for x in parsed for n, word in enumerate(x.words) if is_content(word)]
    text.encode(
        [" ".join(x.words) for x in parsed]
        + [t for x, n in words for t in (x.words[n], phrase_at(x, n))]
    )


def proposed(reader, question):
    return reader.propose(question["question"], [Label(x) for x in question.get("labels") or ()])


def rightness(reader, question, proposal):
    if question["expected"] is None and question["kind"] not in ("lacks", "direction"):
        return [True] + [False] * len(proposal.readings)
    outcomes = map(reader.executor.run, proposal.readings)
    return [
        not question["expected"],
        *(catalogue_data.is_right(question, x.answers) for x in outcomes),
    ]


def simplest(readings, is_right):
    """A longer reading that gives the same answer mostly does so by chance."""

    def size(reading):
        unknown = sum(each.match == UNKNOWN for each in reading.mentions)
        exact = sum(each.match == EXACT for each in reading.mentions)
        bounds = sum(bool(each.bound) for each in reading.conditions)
        return len(reading.hops) + unknown - 1.5 * (exact + bounds)

    pairs = list(zip(readings, is_right[1:], strict=True))
    least = min((size(each) for each, ok in pairs if ok), default=0)
    return [is_right[0], *(ok and size(each) < least + 2 for each, ok in pairs)]


def is_meant(reading, question, schema):
    """For a generated question, which says how it is to be read."""
    titles = ["~" * (not hop.forward) + schema.attribute(hop).title for hop in reading.hops]
    values = [each.value and each.value.text for each in reading.conditions]
    form = WHETHER if "value" in question else COUNT if question.get("counts") else LIST
    return (
        (titles, reading.form, reading.ranking) == (question["hops"], form, None)
        and values == [question.get("value")] * (form == WHETHER)
        and reading.start == (ONE_NAMED if question["is_named"] else ONE_SEEN)
        and (reading.start == ONE_SEEN or reading.subjects[0].match == EXACT)
    )


def generated_examples(number, folder, text, models):
    """Its questions are new to the topics that they are read with."""
    half = number % 2
    catalogue = Generator(number, half).catalogue(
        folder / f"generated{number}", GENERATED_QUESTIONS
    )
    reader = TableReader(*loaded(catalogue, folder), text, None, models[1 - half])
    encode_ahead(catalogue, text)
    for question in catalogue.questions:
        proposal = proposed(reader, question)
        is_right = [is_meant(each, question, reader.schema) for each in proposal.readings]
        if proposal.features and (any(is_right) or not question["hops"]):
            yield Example(catalogue.name, proposal.features, [not question["hops"], *is_right])


def examples_of(catalogue, graph, facts, text, model):
    """With questions about the picture, and with each answerable one once its column is gone."""
    reader, chance = TableReader(graph, facts, text, None, model), random.Random(0)
    about_pictures = [x for each in read_topics() if each.scope == PICTURE for x in each.questions]
    questions = catalogue.questions + [
        chance.choice(catalogue.questions) | {"question": x, "expected": None, "kind": "general"}
        for x in chance.sample(about_pictures, GENERAL_QUESTIONS)
    ]
    encode_ahead(catalogue, text)
    without = {}
    for question in questions:
        proposal = proposed(reader, question)
        if not any(is_right := rightness(reader, question, proposal)) or not proposal.features:
            continue
        is_right = simplest(proposal.readings, is_right)
        yield Example(catalogue.name, proposal.features, is_right)
        right = [x for x, ok in zip(proposal.readings, is_right[1:], strict=True) if ok]
        if question["expected"] and chance.random() < 0.25:
            hop = reader.schema.attribute(right[0].hops[-1]).hop
            if hop not in without:
                is_it = (pl.col("relation") == hop.relation) & (pl.col("wording") == hop.wording)
                without[hop] = TableReader(graph, facts.filter(~is_it), text, None, model)
            proposal = proposed(without[hop], question)
            is_right = rightness(without[hop], question, proposal)
            if proposal.features and (not any(is_right) or question["kind"] == "yes-no"):
                yield Example(
                    catalogue.name, proposal.features, [True] + [False] * len(proposal.readings)
                )


def fit_ranker(examples, seed):
    torch.manual_seed(seed)
    # The written questions are more like users' than the generated ones, so they count twice.
    examples = examples + [x for x in examples if not x.catalogue.startswith("generated")]
    order = random.Random(seed).sample(examples, len(examples))
    batches = []
    for start in range(0, len(order), BATCH):
        part = order[start : start + BATCH]
        is_right = torch.nn.utils.rnn.pad_sequence([torch.tensor(x.is_right) for x in part], True)
        batches.append((ReadingBatch.of([x.features for x in part]), is_right))
    ranker = ReadingRanker([each.shape[-1] for each in batches[0][0][:4]])
    optimiser = torch.optim.AdamW(ranker.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2 * RATE, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for n in torch.randperm(len(batches)):
            batch, is_right = batches[n]
            scores = ranker(batch).log_softmax(1)
            optimiser.zero_grad()
            (-scores.masked_fill(~is_right, -1e4).logsumexp(1).clamp(min=-15).mean()).backward()
            optimiser.step()
            schedule.step()
    return ranker


def rerank_examples(catalogue, reader, proposals):
    for question, proposal in zip(catalogue.questions, proposals, strict=True):
        probabilities = reader.probabilities(proposal)
        if numbers := shortlist(probabilities):
            listed = proposal._replace(readings=[proposal.readings[n] for n in numbers])
            if any(is_right := rightness(reader, question, listed)):
                yield Example(
                    catalogue.name, reader.rerank_features(proposal, probabilities), is_right
                )


def fit_reranker(examples):
    """The entailment model's features are standardised, and only they are penalised."""
    rows = np.concatenate([each.features for each in examples])
    means_F, spreads_F, penalties_F = rows.mean(0), rows.std(0), np.full(rows.shape[1], 0.01)
    # Scaled down in place of a larger penalty, which would slow the optimiser.
    spreads_F *= (PAIR_PENALTY / 0.01) ** 0.5
    means_F[:PLAIN_FEATURES], spreads_F[:PLAIN_FEATURES], penalties_F[:PLAIN_FEATURES] = 0, 1, 0
    cases = [
        (np.pad((each.features - means_F) / spreads_F, [(1, 0), (0, 0)]), each.is_right)
        for each in examples
    ]
    weights_F = conditional_logit.fit(cases, penalties_F) / spreads_F
    weights_F[0] -= weights_F @ means_F
    return Reranker(PAIR_MODEL, weights_F)


def main():
    text = loading.text_encoder(TEXT_MODEL, cache_texts=False)
    model = QueryModel(TEXT_MODEL, fit_topics(text), [])
    catalogues = catalogue_data.own("fitting")
    with tempfile.TemporaryDirectory() as folder:
        graphs = {each.name: loaded(each, Path(folder)) for each in catalogues}
        examples = [x for c in catalogues for x in examples_of(c, *graphs[c.name], text, model)]
        halves = [model._replace(topics=fit_topics(text, half)) for half in range(2)]
        for number in range(GENERATED_CATALOGUES):
            examples += generated_examples(number, Path(folder), text, halves)
        pairs, asked, shortlisted = loading.pair_encoder(PAIR_MODEL), {}, []
        for fold in range(FOLDS):
            names = [each.name for each in catalogues[fold::FOLDS]]
            others = [each for each in examples if each.catalogue not in names]
            partial = model._replace(rankers=[fit_ranker(others, n) for n in range(RANKERS - 1)])
            for catalogue in catalogues[fold::FOLDS]:
                reader = TableReader(*graphs[catalogue.name], text, pairs, partial)
                proposals = [proposed(reader, each) for each in catalogue.questions]
                asked[catalogue.name] = reader, proposals
                shortlisted += rerank_examples(catalogue, reader, proposals)
        results = []
        for fold in range(FOLDS):
            names = [each.name for each in catalogues[fold::FOLDS]]
            reranker = fit_reranker([each for each in shortlisted if each.catalogue not in names])
            for catalogue in catalogues[fold::FOLDS]:
                reader, proposals = asked[catalogue.name]
                reader.model = reader.model._replace(reranker=reranker)
                results += zip(catalogue.questions, map(reader.answer, proposals), strict=True)
    given = [(q, each) for q, each in results if each.outcome.answers and each.sureness > 0.8]
    platt = LogisticRegression(alpha=0.01).fit(
        [[logit(np.clip(each.probability, 1e-3, 1 - 1e-3))] for _, each in given],
        [catalogue_data.is_right(q, each.outcome.answers) for q, each in given],
    )
    model = model._replace(
        rankers=[fit_ranker(examples, seed) for seed in range(RANKERS)],
        reranker=fit_reranker(shortlisted),
        calibration=(platt.coef_.item(), platt.intercept_.item()),
    )
    model.save()
    scored = (
        (q, x.outcome.answers, model.calibrated(x.probability) * x.sureness) for q, x in results
    )
    print(f"Cross-validated: {catalogue_data.Scores.of(scored)}")


if __name__ == "__main__":
    main()
