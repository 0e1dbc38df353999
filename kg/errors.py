class KgvqaError(Exception):
    """A fault that the user can mend. The message names the cause and the remedy."""


class UnavailableError(KgvqaError):
    """The graph, a model or a cache cannot be used, whatever is asked."""


class GraphReplacedError(UnavailableError):
    """An ingest has removed the generation that was being read. The new one can be opened."""

    def __init__(self) -> None:
        super().__init__("An ingest replaced the graph while it was being read. Try again.")


class NoGraphError(UnavailableError):
    def __init__(self, place: str) -> None:
        super().__init__(
            f"There is no graph yet in {place}. "
            "Run `kgvqa ingest conceptnet` or `kgvqa ingest facts FILE` first."
        )
