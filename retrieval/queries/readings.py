"""The ways in which a question can be read as a query."""

from typing import NamedTuple

from kg.chains import Hop
from retrieval.queries.grammar import Bound, Degree
from retrieval.queries.linking import Referent

ONE_SEEN, ALL_SEEN, ONE_NAMED, ALL_NAMED, EVERYTHING = STARTS = (
    "one seen",
    "all seen",
    "one named",
    "all named",
    "everything",
)
LIST, COUNT, WHETHER = FORMS = ("list", "count", "whether")


class Condition(NamedTuple):
    """On what `hops` lead to. With no value or bound: that it is a yes, or that there is any."""

    hops: tuple[Hop, ...]
    value: Referent | None = None
    bound: Bound | None = None
    """With a value too, the amount is that thing's own: "cheaper than the kettle"."""
    is_negated: bool = False

    @property
    def span(self) -> range:
        return self.value.span if self.value else self.bound.span if self.bound else range(0)


class Ranking(NamedTuple):
    hop: Hop
    degree: Degree


class Reading(NamedTuple):
    """From the subjects along `before`, to those that meet the conditions, and on along `after`."""

    start: str
    subjects: tuple[Referent, ...]
    before: tuple[Hop, ...] = ()
    conditions: tuple[Condition, ...] = ()
    ranking: Ranking | None = None
    after: tuple[Hop, ...] = ()
    form: str = LIST
    of_all: bool = False
    """For a yes, all the subjects must meet the conditions, and not only one."""

    @property
    def hops(self) -> list[Hop]:
        """All that it uses."""
        tested = (hop for condition in self.conditions for hop in condition.hops)
        return [*self.before, *tested, *([self.ranking.hop] if self.ranking else []), *self.after]

    @property
    def mentions(self) -> list[Referent]:
        values = (condition.value for condition in self.conditions if condition.value)
        return [each for each in (*self.subjects, *values) if each.span]
