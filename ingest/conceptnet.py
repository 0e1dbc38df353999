"""ConceptNet's assertions dump to graph tables, a block at a time."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ingest.download import RemoteFile
from ingest.files import open_bytes
from kg.errors import KgvqaError
from kg.progress import Progress, unwatched
from kg.relations import RELATIONS
from kg.tables import RELATION_TYPE, GraphTables

OFFICIAL_DUMP = RemoteFile(
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
    "accd65fe94038584295574ddc26e1500c1919c8c4532bf771811cafd0948af7e",
)
DROP_REASONS = ("blank", "not_english", "other_relation", "self_loop", "duplicate")
BLOCK_BYTES = 8 * 2**20
MAX_LINE_BYTES = 2**20

_MERGED = {
    f"/r/{source}": name
    for name, relation in RELATIONS.items()
    for source in relation.sources + relation.swapped_sources
}
_SWAPPED = [
    f"/r/{source}" for relation in RELATIONS.values() for source in relation.swapped_sources
]
_COLUMNS = ["uri", "relation", "start", "end", "details"]
_LAYOUT = (
    "A dump has five tab-separated columns (edge, relation, start, end, JSON with a weight) and no "
    "header. If the file was cut short or saved by a spreadsheet, download it again."
)


@dataclass(frozen=True, slots=True)
class Dump:
    """`rows` is the number of edges plus the sum of `dropped`."""

    tables: GraphTables
    rows: int
    dropped: dict[str, int]


def read_dump(path: Path, progress: Progress = unwatched) -> Dump:
    rows = 0
    dropped = Counter(dict.fromkeys(DROP_REASONS, 0))
    kept = []
    with progress("Reading rows", None) as advance:
        for lines in _line_blocks(path):
            kept.append(_facts(lines.with_row_index("number", offset=rows + 1), dropped, path))
            rows += len(lines)
            advance(len(lines))
    count = sum(len(facts) for facts in kept)
    if not count:
        raise KgvqaError(f"{path} has no English facts with any of the 17 relations. {_LAYOUT}")
    tables = GraphTables.from_facts(pl.concat(filter(len, kept)), source=path.name)
    dropped["duplicate"] = count - tables.info.edges
    return Dump(tables, rows, dict(dropped))


def _line_blocks(path: Path) -> Iterator[pl.DataFrame]:
    with open_bytes(path) as stream, ThreadPoolExecutor(1) as unpacker:

        def next_block() -> bytes:
            block, rest = stream.read(BLOCK_BYTES), stream.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise KgvqaError(f"{path} has a line longer than 1 MiB. {_LAYOUT}")
            return block + rest

        coming = unpacker.submit(next_block)
        while block := coming.result():
            coming = unpacker.submit(next_block)
            try:
                yield pl.read_lines(block, name="line")
            except pl.exceptions.PolarsError as error:
                raise KgvqaError(f"{path} is not UTF-8 text. {_LAYOUT}") from error


def _facts(lines: pl.DataFrame, dropped: Counter[str], path: Path) -> pl.DataFrame:
    def keep(rows: pl.DataFrame, condition: pl.Expr, otherwise: str) -> pl.DataFrame:
        kept = rows.filter(condition)
        dropped[otherwise] += len(rows) - len(kept)
        return kept

    def require(rows: pl.DataFrame, condition: pl.Expr, fault: str) -> None:
        numbers = rows.filter(~condition.fill_null(False))["number"]
        if len(numbers):
            raise KgvqaError(f"{path}, line {numbers[0]}: {fault}. {_LAYOUT}")

    relation, start, end, details = (pl.col(name) for name in _COLUMNS[1:])
    line = pl.col("line")
    # Nine lines in ten are whole and in other languages, which shows without splitting them.
    whole = line.str.starts_with("/a/[/r/") & line.str.ends_with("}")
    rows = keep(lines, ~whole | line.str.contains(r"\t/c/en/[^\t]*\t/c/en/"), "not_english")
    if rows.is_empty():
        return pl.DataFrame()
    rows = keep(rows, line.str.contains(r"[^\s\u{feff}]"), "blank")
    fields = line.str.splitn("\t", len(_COLUMNS)).struct.rename_fields(_COLUMNS)
    rows = rows.select("number", fields.struct.unnest())
    complete = relation.str.starts_with("/r/") & details.str.strip_chars_end().str.ends_with("}")
    require(rows, complete, "not a whole assertion")

    rows = keep(
        rows, start.str.starts_with("/c/en/") & end.str.starts_with("/c/en/"), "not_english"
    )
    rows = keep(rows, relation.is_in(list(_MERGED)), "other_relation")
    first, second = (uri.str.split("/").list.get(3) for uri in (start, end))
    swapped = relation.is_in(_SWAPPED)
    rows = rows.select(
        "number",
        head=pl.when(swapped).then(second).otherwise(first),
        relation=relation.replace_strict(_MERGED, return_dtype=RELATION_TYPE),
        tail=pl.when(swapped).then(first).otherwise(second),
        weight=details.str.json_path_match("$.weight").cast(pl.Float64, strict=False),
    )
    require(rows, pl.col("weight").is_finite(), "the weight is missing or is not a number")
    require(rows, (pl.col("head") != "") & (pl.col("tail") != ""), "a concept is empty")
    return keep(rows, pl.col("head") != pl.col("tail"), "self_loop").drop("number")
