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
from kgvqa.answering import EvidenceJudge, answer, cited
from kgvqa.run_judge import RunJudge
from kgvqa.sight import Sight
from retrieval.evidence import weigh
from supervqa.metrics import calibration_error, fvqa_score
from supervqa.run import Run

CITATIONS = 5


def scores(asked, judge):
    pairs = [(question.text, picture) for question, picture in asked]
    answers = answer(pairs, [1] * len(asked), answer_data.INVESTIGATOR, answer_data.TEXT, judge)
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


def faithfulness(asked, judge):
    pictures, cases = [picture for _, picture in asked], answer_data.cases_of(asked)

    def verdicts(removed):
        left = [
            case._replace(paths=[path for n, path in enumerate(case.paths) if n not in gone])
            for case, gone in zip(cases, removed, strict=True)
        ]
        return judge(pictures, left, weigh(left, answer_data.TEXT))

    before = verdicts([()] * len(cases))
    citations = [cited(each.support_P)[:CITATIONS] for each in before]
    others = [
        [n for n in range(len(c.paths)) if n not in x]
        for c, x in zip(cases, citations, strict=True)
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
            for old, new, citing in zip(before, verdicts(removed), citations, strict=True)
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
    tagger = Sight(answer_data.WORKSPACE.graph_store).tagger
    judge = EvidenceJudge(tagger)
    if run:
        loaded = Run.load(Path(run))
        judge = RunJudge(loaded, loaded.settings.model, answer_data.TEXT, None, tagger)
    figures = {
        "detections": scores(asked, judge),
        "labels": scores([(q, answer_data.labels_only(picture)) for q, picture in asked], judge),
        "faithfulness": faithfulness(asked, judge),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
