"""A table with a row for each thing and a column for each attribute, as rows of facts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from statistics import median_high

from ingest.tables import Line, NoHeaderError, Row, Skipped, refuse_extra_cells
from kg.errors import KgvqaError
from kg.paths import concept_name, printable
from kg.quantities import YEARS, is_code, is_literal
from kg.relations import CLASS_WORDING, SPELLINGS, dehumped, squashed

MAX_FACTS = 5_000_000

_SAMPLE_ROWS = 1000
_EMPTY = frozenset(["", "-", "--", "\u2013", "\u2014", "?", "n/a", "nan"])
_NAME_HEADER = re.compile(r"((item|product|full) )?name|title|item|product|model|thing")
_LIKE_A_RELATION = re.compile(
    r"(is|are|has|have|was|can)_.+|.+_(as|at|by|for|from|in|into|of|on|to|with)"
)
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum", re.IGNORECASE)
_BETWEEN_VALUES = re.compile(r"\s*;\s*")
_URL = re.compile(r"\w+://\S+")


class WideTables:
    """Reads those of one file. `keys` then has each one's key column, by sheet."""

    remedy = (
        "If instead it has a row for each thing, put a header above it, and name the column of "
        "their names with --key."
    )

    def __init__(self, key: str | None, could_be_triples: Callable[[list[list[str]]], bool]):
        self.keys: dict[str, str] = {}
        self.headers: list[str] = []
        self._key = key and _folded(key)
        self._could_be_triples = could_be_triples
        self._facts = 0

    @property
    def has_found_key(self) -> bool:
        return self._key is None or self._key in map(_folded, self.keys.values())

    def claims(self, first: Sequence[Line]) -> bool:
        if not (first and self._key):
            return False
        return self._key in map(_folded, first[_header_line(first)][1])

    def rows(self, lines: Iterable[Line], skipped: list[Skipped], sheet: str) -> Iterator[Row]:
        first = list(islice(lines := iter(lines), _SAMPLE_ROWS))
        above = _header_line(first)
        (place, header), *body = first[above:]
        header = list(
            map(printable, header[: max((n for n, x in enumerate(header, 1) if x), default=0)])
        )
        sample = [cells for _, cells in body if cells != first[above][1]]
        columns = [list(filter(None, each)) for each in zip_longest(*sample, fillvalue="")]
        columns = [
            each for each, _ in zip(chain(columns, [[]] * len(header)), header, strict=False)
        ]
        if self.claims(first):
            key: int | None = list(map(_folded, header)).index(self._key or "")
        elif sum(map(bool, header)) < 2 or not sample or _is_data(header, columns):
            key = None
        elif self._could_be_triples([header, *sample]):
            raise NoHeaderError(
                f"{place}: this could be a table of triples. If it is, head its columns head, "
                f"relation and tail. {self.remedy}"
            )
        else:
            key = _key_column(header, columns)
        if key is None:
            raise NoHeaderError(
                f"{place}: the table does not name its columns, or none of them holds names. If "
                f"each row is a fact, head them head, relation and tail. {self.remedy}"
            )
        self.keys[sheet] = header[key]
        self.headers += header
        skipped += [Skipped(each, "it is above the header") for each, _ in first[:above]]
        skipped += [
            Skipped(place, f"column {n + 1}, which has no header")
            for n, name in enumerate(header)
            if columns[n] and not name
        ]
        data = (line for line in chain(body, lines) if line[1] != first[above][1])
        return self._facts_of(data, header, key, skipped, sheet)

    def _facts_of(
        self, lines: Iterable[Line], header: list[str], key: int, skipped: list[Skipped], sheet: str
    ) -> Iterator[Row]:
        for place, cells in lines:
            refuse_extra_cells(place, cells, len(header))
            name = "".join(cells[key : key + 1])
            if name.lower() in _EMPTY or _TOTAL.fullmatch(name):
                skipped.append(Skipped(place, f"it names no {header[key]}"))
                continue
            fixed = {"head": name, "weight": "", "source": "", "key_column": header[key]}
            for number, (column, cell) in enumerate(zip(header, cells, strict=False)):
                for value in _values(cell) if column and number != key else ():
                    self._facts += 1
                    fact = {"relation": column, "tail": value, "column": column}
                    yield Row(place, fixed | fact, {}, sheet)
            if self._facts > MAX_FACTS:
                raise KgvqaError(f"{place}: there are over {MAX_FACTS:,} values. Split the file.")


def _folded(header: str) -> str:
    return printable(header.replace("_", " ")).lower()


def _values(cell: str) -> list[str]:
    is_list = ";" in cell and not _URL.fullmatch(cell)
    parts = _BETWEEN_VALUES.split(cell) if is_list else [cell]
    return [part for part in parts if part.lower() not in _EMPTY and part.strip("_ ")]


def _header_line(first: Sequence[Line]) -> int:
    """The first that is about as full as most. A title has fewer cells."""
    filled = [sum(map(bool, cells)) for _, cells in first]
    usual = median_high([count for count in filled if count > 1] or [0])
    # An exported index has no header.
    counts = (count + (not any(cells[:1])) for count, (_, cells) in zip(filled, first, strict=True))
    are_full = (x > 0.7 * usual and filled[n] >= min(usual, 2) for n, x in enumerate(counts))
    return next((n for n, is_full in enumerate(are_full) if is_full), 0)


def is_like_a_relation(text: str) -> bool:
    words = concept_name(dehumped(text))
    return squashed(text) in SPELLINGS or bool(_LIKE_A_RELATION.fullmatch(words))


def _is_data(header: Sequence[str], columns: Sequence[list[str]]) -> bool:
    """Whether the first row is like those below it. Years may head columns of other numbers."""
    for name, cells in zip(header, columns, strict=True):
        is_year = name.isdecimal() and int(name) in YEARS
        like_year = all(cell.isdecimal() and int(cell) in YEARS for cell in cells)
        if (len(name) > 2 or name.isdecimal()) and is_literal(name) and (like_year or not is_year):
            return True
    return 2 * sum(name in cells for name, cells in zip(header, columns, strict=True)) >= len(
        header
    )


def _key_column(header: Sequence[str], columns: Sequence[list[str]]) -> int | None:
    """The first column of names. Codes, and names that often repeat, serve if there is no other."""

    def rank(number: int) -> int | None:
        name, cells = _folded(header[number]), columns[number]
        if not name or 2 * sum(not is_literal(cell) for cell in cells) <= len(cells):
            return None
        is_full = len(cells) + 1 >= 0.8 * max(map(len, columns))
        are_codes = 2 * sum(map(is_code, cells)) > len(cells)
        has_lists = 10 * sum(";" in cell for cell in cells) > len(cells)
        are_distinct = is_full and not has_lists and 2 * len(set(cells)) >= len(cells)
        if _NAME_HEADER.fullmatch(name) and is_full and (name == "model" or not are_codes):
            return 0 if name.endswith("name") else 1
        if CLASS_WORDING.fullmatch(name) or is_like_a_relation(name) or not are_distinct:
            return 3
        return 2 if are_codes else 1

    ranks = {n: each for n in range(len(header)) if (each := rank(n)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)
