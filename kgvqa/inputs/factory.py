"""The featurizer that some settings call for."""

from collections.abc import Mapping
from typing import Any

from kgvqa.context.builder import ContextBuilder
from kgvqa.inputs.featurizer import Featurizer
from kgvqa.inputs.region_featurizer import RegionFeaturizer
from kgvqa.inputs.spec import InputSpec
from supervqa.config import ModelConfig, SuperConfig


def featurizer_for(
    config: ModelConfig, spec: InputSpec, builder: ContextBuilder, artifacts: Mapping[str, bytes]
) -> Featurizer[Any]:
    if isinstance(config, SuperConfig):
        return RegionFeaturizer(config, spec, builder, artifacts)
    # PyTorch Geometric takes seconds to import.
    from kgvqa.inputs.scene_featurizer import SceneFeaturizer

    return SceneFeaturizer(config, spec, builder, artifacts)
