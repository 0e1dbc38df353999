"""Accuracy, calibration and faithfulness of `ask` on FVQA fold 0's test, as JSON.

python -m benchmarks.answers [RUN]     a run of fold 0; without one, evidence alone

Faithfulness is measured on the questions whose answer cites a path. The cited paths are
removed, and the question is answered again. That is set beside removing as many of the other
paths, once at random and once the highest ranked.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean

from benchmarks import answer_data
from kgvqa.answering.graph_answerer import GraphAnswerer
from kgvqa.answering.pipeline import answer, cite
from kgvqa.answering.run_answerer import RunAnswerer
from kgvqa.inputs.spec import InputSpec
from retrieval.evidence import evidence_for
from supervqa.metrics import calibration_error, fvqa_score
from supervqa.run import Run

CITATIONS = 5


def scores(asked, answerer):
    answers = answer([answerer], answer_data.samples(asked), [1] * len(asked))
    earned = [
        fvqa_score(a.answer or "", q.answers) for a, (q, _) in zip(answers, asked, strict=True)
    ]
    confidences = [each.confidence for each in answers]
    return {
        "accuracy": round(100 * fmean(earned), 2),
        "calibration_error": round(calibration_error(confidences, earned), 3),
        "unanswered": sum(each.answer is None for each in answers),
        "citing": sum(bool(each.paths) for each in answers),
        "questions": len(answers),
    }


def faithfulness(asked, answerer):
    contexts = answerer.propose(answerer.find_subjects(answer_data.samples(asked)))

    def predictions(removed):
        left = [
            each.findings._replace(paths=[x for x in each.findings.paths if x not in gone])
            for each, gone in zip(contexts, removed, strict=True)
        ]
        evidence = evidence_for(left, answer_data.TEXT)
        return answerer.score(
            [
                each._replace(
                    retrieved=each.retrieved._replace(paths=own.paths), findings=own, evidence=x
                )
                for each, own, x in zip(contexts, left, evidence, strict=True)
            ]
        )

    before = answerer.score(contexts)
    citations = [cite(*pair, CITATIONS).paths for pair in zip(contexts, before, strict=True)]
    others = [
        [path for path in each.findings.paths if path not in cited]
        for each, cited in zip(contexts, citations, strict=True)
    ]
    pairs, chance = list(zip(citations, others, strict=True)), random.Random(0)
    removals = {
        "cited": citations,
        "random_others": [chance.sample(rest, min(len(x), len(rest))) for x, rest in pairs],
        "best_others": [rest[: len(x)] for x, rest in pairs],
    }
    figures = {}
    for name, removed in removals.items():
        changes = [
            (old.guesses[0], dict(new.guesses), new.guesses[:1])
            for old, new, citing in zip(before, predictions(removed), citations, strict=True)
            if citing
        ]
        figures[name] = {
            # An answer that is no longer among the first five counts as zero.
            "confidence_lost": round(fmean(c - now.get(a, 0) for (a, c), now, _ in changes), 3),
            "answers_changed": round(
                fmean([a] != [x for x, _ in top] for (a, _), _, top in changes), 3
            ),
        }
    return figures | {"questions": len(changes)}


def main(run=None):
    asked = answer_data.questions_of("fvqa", "test0")
    answerer = GraphAnswerer(answer_data.BUILDER)
    if run:
        loaded = Run.load(Path(run))
        answerer = RunAnswerer(loaded, InputSpec.of(loaded), answer_data.BUILDER)
    figures = {
        "detections": scores(asked, answerer),
        "labels": scores([(q, answer_data.labels_only(picture)) for q, picture in asked], answerer),
        "faithfulness": faithfulness(asked, answerer),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
