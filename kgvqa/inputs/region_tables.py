"""Regions and evidence as the tables that SUPER, or a user's own model, takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kgvqa.context.items import with_described_labels
from kgvqa.context.samples import Context
from kgvqa.inputs.regions import REGION_FEATURES, regions_of
from kgvqa.inputs.tables import Tables
from retrieval.evidence import CANDIDATE_FEATURES, PATH_FEATURES
from retrieval.hops import HOP_KINDS
from supervqa.config import SuperConfig


class RegionTables(Tables):
    """With `features`, regions point into a feature store.

    `labelled` regions are a picture's detections, and others are the store's rows themselves.
    """

    def __init__(self, config: SuperConfig, features: bool, labelled: bool = True) -> None:
        super().__init__(config)
        self._regions, self._features, self._labelled = config.regions, features, labelled
        self._has_described_labels = config.attributes == "labels"

    def add(self, contexts: Sequence[Context]) -> None:
        if evidence := [context.evidence for context in contexts if context.evidence]:
            candidates, features, ends, relations, path_features = zip(*evidence, strict=True)
            topics = ([context.findings.topic] for context in contexts if context.findings)
            self._keep(
                topic_Q=self._texts.number(topics, 1).flatten(),
                candidates_QC=self._texts.number(candidates, max(1, *map(len, candidates))),
                candidate_features_QCX=_stacked(features, np.float16),
                ends_QP2=_stacked(ends, np.int16),
                relations_QP2=_stacked(relations, np.int16),
                path_features_QPY=_stacked(path_features, np.float16),
            )
            self._feature_names.update(
                candidate=CANDIDATE_FEATURES, path=PATH_FEATURES, hop=HOP_KINDS
            )
        super().add(contexts)

    def _add_pictures(self, contexts: Sequence[Context]) -> None:
        pictures, limit = [context.sample.picture for context in contexts], self._regions
        rows: list[Sequence[int]] = [range(each.stored_rows[1]) for each in pictures]
        if self._labelled:
            seen = [each.detections for each in pictures]
            seen = list(map(with_described_labels, seen)) if self._has_described_labels else seen
            regions = [regions_of(each, limit) for each in seen]
            rows = [each.feature_rows for each in regions]
            descriptors_RNG = np.zeros((len(pictures), limit, len(REGION_FEATURES)), np.float16)
            for padded_NG, each in zip(descriptors_RNG, regions, strict=True):
                padded_NG[: len(each.labels)] = each.descriptors_NG
            labels_RN = self._texts.number((each.labels for each in regions), limit)
            self._keep(labels_RN=labels_RN, descriptors_RNG=descriptors_RNG)
            self._feature_names["region"] = REGION_FEATURES
        if self._features:
            rows_RN = np.zeros((len(pictures), limit), np.int32)
            for padded_N, own, picture in zip(rows_RN, rows, pictures, strict=True):
                padded_N[: len(own)] = picture.stored_rows[0] + np.array(own[:limit], np.int32)
            self._keep(feature_rows_RN=rows_RN)
        if any(picture.features for picture in pictures):
            # A picture that was given as labels is similar to nothing.
            wholes = [each.feature_rows[0] for each in pictures]
            self._keep(picture_vectors_RV=_stacked(wholes, np.float16))


def _stacked(tables: Sequence[NDArray[Any]], dtype: type[np.generic]) -> NDArray[Any]:
    stacked = np.zeros((len(tables), max(1, *map(len, tables)), *tables[0].shape[1:]), dtype)
    for padded, table in zip(stacked, tables, strict=True):
        padded[: len(table)] = table
    return stacked
