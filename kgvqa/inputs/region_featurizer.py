"""The inputs of SUPER and of a user's own model: regions, paths, and evidence for its head."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ingest.detections import Picture
from kg.paths import GraphPath
from kgvqa.context.samples import Context, Sample, with_pictures
from kgvqa.datasets.dataset import Dataset
from kgvqa.graph.path_encoder import GraphPathEncoder, pretrained_folder
from kgvqa.inputs.featurizer import Featurizer
from kgvqa.inputs.region_tables import RegionTables
from kgvqa.scenes import questions
from kgvqa.vision.tagger import Tagger
from kgvqa.workspace.layout import Workspace
from retrieval.encoders.text import Floats
from supervqa.config import SuperConfig
from supervqa.data.artifacts import PATH_ENCODER
from supervqa.data.examples import Examples
from supervqa.data.vocabulary import Vocabulary
from supervqa.metrics import bare
from supervqa.run import Run


class RegionFeaturizer(Featurizer[SuperConfig]):
    SETTINGS = (
        *("words", "picture", "regions", "attributes", "generated"),
        *("paths", "module_paths", "answer_head"),
    )
    _has_labelled_regions = True

    def fit(self, workspace: Workspace, dataset: Dataset) -> object:
        source, retriever = dataset.pictures.source, self.builder.retriever
        self._has_labelled_regions = not (self.spec.extractor and source == "features")
        weights = self.artifacts.pop(PATH_ENCODER, None)
        if retriever and self.config.encodes_paths_by_graph:
            self.artifacts[PATH_ENCODER] = (
                weights or (pretrained_folder(workspace, retriever) / PATH_ENCODER).read_bytes()
            )
        tagger = self.builder.tagger() if source == "pixels" else None
        models = retriever or self.builder.text, self._graph_encoder, tagger
        templates = [questions.VERSION] if self.config.generated else []
        return [*(each and each.identity for each in models), *templates]

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return self.builder.find_subjects(samples, self._adapted)

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return self.builder.propose(contexts)

    def narrowed(self, contexts: Sequence[Context]) -> list[Context]:
        samples, most = [context.sample for context in contexts], self.config.paths
        if not self._reads_evidence(samples):
            found = self.builder.confident_paths(samples, self.config.attended_paths)
            pairs = zip(contexts, found, strict=True)
            return [context._replace(retrieved=each, evidence=None) for context, each in pairs]
        if all(each.evidence and len(each.retrieved.paths) <= most for each in contexts):
            return list(contexts)
        return self.builder.propose(contexts, most)

    def read(self, samples: Sequence[Sample]) -> list[Context]:
        if self._reads_evidence(samples):
            return self.narrowed(self.find_subjects(samples))
        adapted = with_pictures(self.builder.tagged(samples), self._adapted)
        return self.narrowed(list(map(Context, adapted)))

    def tabulate(self, parts: Iterable[Sequence[Context]]) -> Examples:
        tables = RegionTables(self.config, bool(self.spec.extractor), self._has_labelled_regions)
        for part in parts:
            tables.add(part)
        return tables.examples(self.reading, self._graph_encoder or self._path_sentences)

    def completed(self, examples: Examples, vocabulary: Vocabulary) -> Examples:
        if examples.picture_vectors_RV is None:
            return examples
        return _with_similarity(examples, vocabulary, self.builder.tagger())

    def examples(self, contexts: Sequence[Context], run: Run) -> Examples:
        features_XF = None
        if self.spec.extractor:
            shapes = run.model.shapes
            width = shapes.region_width - shapes.text_width - len(run.feature_names["region"])
            contexts, features_XF = _with_store(contexts, width)
        examples = replace(self.tabulate([contexts]), features=features_XF)
        return self.completed(examples, run.vocabulary)

    def _reads_evidence(self, samples: Sequence[Sample]) -> bool:
        return self.config.answer_head == "evidence" and not samples[0].choices

    def _path_sentences(self, paths: Sequence[GraphPath]) -> Floats:
        return self.builder.text.encode(["", *(path.text for path in paths)], "Encoding paths")[1:]

    @cached_property
    def _graph_encoder(self) -> GraphPathEncoder | None:
        retriever, weights = self.builder.retriever, self.artifacts.get(PATH_ENCODER)
        return GraphPathEncoder(retriever, weights) if retriever and weights else None


def _with_store(contexts: Sequence[Context], width: int) -> tuple[list[Context], Tensor]:
    """A feature store in memory, and the pictures with their places in it."""
    content = bytearray(2 * width)

    def placed(picture: Picture) -> Picture:
        rows = len(content) // (2 * width), len(picture.feature_rows)
        content.extend(picture.features or b"")
        return picture.model_copy(update={"stored_rows": rows})

    samples = with_pictures([context.sample for context in contexts], placed)
    stored = [c._replace(sample=each) for c, each in zip(contexts, samples, strict=True)]
    return stored, torch.frombuffer(content, dtype=torch.half).view(-1, width)


def _with_similarity(examples: Examples, vocabulary: Vocabulary, tagger: Tagger) -> Examples:
    """Add how similar to its picture each choice is, or each answer and candidate."""
    assert examples.picture_vectors_RV is not None
    picture_vectors_RV, pictures_Q = examples.picture_vectors_RV, examples.picture_Q

    def similarity(vectors_TV: Floats, rows_QC: Tensor) -> Tensor:
        texts_TV = torch.from_numpy(vectors_TV)
        questions = zip(rows_QC, pictures_Q, strict=True)
        return torch.stack(
            [texts_TV[c] @ picture_vectors_RV[r].float() for c, r in questions]
        ).half()

    if examples.choices_QH is not None:
        rows_T, places_QH = examples.choices_QH.unique(return_inverse=True)
        choices_TV = tagger.vectors(tuple(bare(examples.texts[row]) for row in rows_T.tolist()))
        return replace(examples, choice_similarity_QH=similarity(choices_TV, places_QH))
    if examples.candidates_QC is None:
        return examples
    answers_AV = tagger.vectors(tuple(answer.display for answer in vocabulary.answers))
    return replace(
        examples,
        answer_vectors_AV=torch.from_numpy(answers_AV).clone(),
        candidate_similarity_QC=similarity(
            tagger.known_vectors(examples.texts), examples.candidates_QC
        ),
    )
