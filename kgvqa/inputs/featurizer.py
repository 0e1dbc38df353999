"""What each kind of model has to provide, to be trained, scored and asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from ingest.detections import Picture
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Context, Sample
from kgvqa.datasets.dataset import Dataset
from kgvqa.inputs.spec import InputSpec
from kgvqa.workspace.layout import Workspace
from supervqa.config import ModelConfig
from supervqa.data.examples import Examples
from supervqa.data.vocabulary import Vocabulary
from supervqa.run import Run


class Featurizer[C: ModelConfig](ABC):
    """Turns questions and pictures into one kind of model's tensors.

    `artifacts` are a trained run's. `fit` learns those that are missing.
    """

    SETTINGS: ClassVar[tuple[str, ...]]
    """Those that change the tensors."""

    def __init__(
        self, config: C, spec: InputSpec, builder: ContextBuilder, artifacts: Mapping[str, bytes]
    ) -> None:
        self.config, self.spec, self.builder = config, spec, builder
        self.artifacts = dict(artifacts)
        self.reading = spec.reading_encoder(builder.text)

    @abstractmethod
    def fit(self, workspace: Workspace, dataset: Dataset) -> object:
        """Get ready for a data set, and return the identities of all else that the tensors need."""

    def facts(self, dataset: Dataset) -> dict[str, Any]:
        """What a score has to say of its inputs."""
        seen = dataset.pictures.described if self.config.picture else "none: blanked"
        return {"visual_input": seen}

    @abstractmethod
    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]: ...

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return list(contexts)

    def narrowed(self, contexts: Sequence[Context]) -> list[Context]:
        """As much of each context as the model is given."""
        return list(contexts)

    def read(self, samples: Sequence[Sample]) -> list[Context]:
        """What `narrowed` would give after the two stages, without the work that it discards."""
        return self.find_subjects(samples)

    @abstractmethod
    def tabulate(self, parts: Iterable[Sequence[Context]]) -> Examples: ...

    def completed(self, examples: Examples, vocabulary: Vocabulary) -> Examples:
        """With what depends on the training answers."""
        return examples

    def examples(self, contexts: Sequence[Context], run: Run) -> Examples:
        """For pictures that are not a data set's."""
        return self.tabulate([contexts])

    def _adapted(self, picture: Picture) -> Picture:
        return self.spec.adapted(picture, self.config)
