"""Tensors for tests that need only the model's libraries."""

from dataclasses import replace

import torch

from supervqa.data.examples import Examples
from supervqa.data.feature_store import writing_store
from supervqa.data.vocabulary import Spelling, Vocabulary
from supervqa.metrics import EXACT_RULE
from supervqa.models.factory import untrained
from supervqa.run import Run
from supervqa.train.loop import fit

SMALL = ["width=16", "heads=2", "iterations=2", "epochs=3", "batch_size=16", "learning_rate=0.01"]
ANSWERS = [Spelling(name, name) for name in "abcd"]
VOCABULARY = Vocabulary(ANSWERS, 4, {}, EXACT_RULE)
CPU = torch.device("cpu")


def tiny_data():
    """The answer is in the first path, and nowhere else."""
    torch.manual_seed(1)
    vectors = torch.nn.functional.normalize(torch.randn(12, 16), dim=-1)
    vectors[0] = 0
    answer = torch.randint(4, (81, 1))
    examples = Examples(
        texts=["", *"abcd", *"vwxyz12"],
        feature_names={
            "candidate": ["confidence", "on_a_path", "third", "fourth"],
            "path": ["first", "second"],
            "region": ["first", "second"],
            "hop": ["none", "first", "second", "third"],
        },
        vectors_TE=vectors.half(),
        path_vectors_VW=vectors.half(),
        labels_RN=torch.tensor([[5, 6, 7], [8, 0, 0]]),
        descriptors_RNG=torch.rand(2, 3, 2).half(),
        picture_Q=torch.randint(2, (81,)),
        question_Q=torch.full((81,), 9),
        words_QL=torch.tensor([[10, 11, 0], [11, 0, 0], [9, 10, 11]]).repeat(27, 1),
        paths_QK=torch.cat([answer + 1, 0 * answer], 1),
        topic_Q=torch.full((81,), 10),
        candidates_QC=torch.cat([0 * answer + 5, answer + 1], 1),
        candidate_features_QCX=torch.eye(2, 4).expand(81, 2, 4),
        ends_QP2=torch.tensor([1, 0]).expand(81, 1, 2),
        relations_QP2=torch.tensor([0, 3]).expand(81, 1, 2),
        path_features_QPY=torch.ones(81, 1, 2),
    )
    references = [[ANSWERS[index]] for index in answer.flatten()]
    examples = VOCABULARY.placed(examples)
    targets = VOCABULARY.targets(references, examples, lambda _: vectors[1:5])
    return VOCABULARY.statistics.added_to(examples), targets


def with_features(examples, folder):
    """With unlabelled regions from a feature store."""
    with writing_store(folder) as writer:
        writer.append(torch.rand(5, 24).half().numpy())
    rows = torch.tensor([[1, 2, 3], [4, 5, 0]])
    return replace(
        examples, labels_RN=None, descriptors_RNG=None, feature_rows_RN=rows, features=writer.store
    )


def trained(settings, data, folder, **options):
    model = untrained(settings, *data)
    fit(model, settings.training, *data, folder, **options)
    return model


def as_run(model, settings):
    return Run(model=model, config=settings, vocabulary=VOCABULARY, origin={})


def answers_of(run, examples, **options):
    return [prediction.answers for prediction in run.predict(examples, **options)]
