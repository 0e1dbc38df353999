"""Choose the weights of `ask` without a run, and print them as retrieval/untrained.json.

It is a logistic regression over candidates, on training questions of the workspace's data sets:
those of FVQA's fold 0, once with all their detections and once with labels alone, and every sixth
of OK-VQA's.
"""

import json

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks import answer_data
from retrieval.evidence import CANDIDATE_FEATURES, PATH_FEATURES
from retrieval.untrained import may_answer
from supervqa.metrics import normalise_vqa, singular

DECAY = 0.3


def padded(rows):
    return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True)


def shares_of(question, candidates, supported):
    """Each candidate's share of the references, and last, the share that none of them has."""
    references = [singular(normalise_vqa(each)) for each in question.written_answers]
    forms = [singular(c) if real else None for c, real in zip(candidates, supported, strict=True)]
    shares = [references.count(form) / forms.count(form) / len(references) for form in forms]
    return torch.tensor(shares), 1 - sum(shares)


def main():
    fvqa = answer_data.questions_of("fvqa", "train0")
    asked = fvqa + [(question, answer_data.labels_only(picture)) for question, picture in fvqa]
    asked += answer_data.questions_of("okvqa", "train")[::6]
    builder = answer_data.BUILDER
    contexts = builder.propose(builder.find_subjects(answer_data.samples(asked)))
    evidence = [context.evidence for context in contexts]
    candidates, features_QCX, ends_QP2, _, path_features_QPY, _ = zip(*evidence, strict=True)
    features_QCX, ends_QP2, path_features_QPY = map(
        padded, (features_QCX, ends_QP2, path_features_QPY)
    )
    speaks = list(map(may_answer, evidence))
    supported = [
        np.isin(range(len(each.candidates)), each.ends_P2[ends])
        for each, ends in zip(evidence, speaks, strict=True)
    ]
    real_QC, speaks_QP2 = padded(supported), padded(speaks)
    shares, rests = zip(*map(shares_of, (q for q, _ in asked), candidates, supported), strict=True)
    shares_QC = torch.cat([padded(shares), torch.tensor(rests)[:, None]], 1)

    shapes = (len(CANDIDATE_FEATURES),), (len(PATH_FEATURES), 2), (2,), (1,)
    weights = candidate, path, vote, none = [torch.zeros(s, requires_grad=True) for s in shapes]
    optimizer = torch.optim.LBFGS(weights, max_iter=250, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        support_QP2 = (path_features_QPY @ path + vote).clamp(max=30).exp() * speaks_QP2
        totals_QC = torch.zeros(real_QC.shape).scatter_add(
            1, ends_QP2.flatten(1), support_QP2.flatten(1)
        )
        scores_QC = (features_QCX @ candidate + totals_QC.log1p()).masked_fill(~real_QC, -1e4)
        logits_QC = torch.cat([scores_QC, none.expand(len(asked), 1)], 1)
        total = torch.nn.functional.cross_entropy(logits_QC, shares_QC, reduction="sum")
        total = (total + DECAY * (candidate.square().sum() + path.square().sum())) / len(asked)
        total.backward()
        return total

    optimizer.step(loss)
    candidate, path, vote, [none] = (
        each.detach().double().round(decimals=2).tolist() for each in weights
    )
    chosen = {
        "candidate": dict(zip(CANDIDATE_FEATURES, candidate, strict=True)),
        "path": dict(zip(PATH_FEATURES, path, strict=True)),
        "vote": vote,
        "none": none,
    }
    print(json.dumps(chosen, indent=2))


if __name__ == "__main__":
    main()
