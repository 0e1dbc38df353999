"""Write a made-up dump with the official one's size and layout, and a sample's degree skew.

Degrees are the sample's, stretched over more concepts. The sample's concepts take the highest
ranks, in their own order, so real questions find their entities and "person" is a hub. Which
concepts an edge joins is random: the graph is for timing, and its facts mean nothing.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl
from zlib_ng import gzip_ng

from ingest.conceptnet import read_dump
from kg.relations import RELATIONS

ROWS, ENGLISH_ROWS, CONCEPTS, EDGES = 34_000_000, 3_400_000, 800_000, 2_500_000
REPEATED_SHARE, SELF_LOOP_SHARE = 0.06, 0.01
UNMERGED = ["DerivedFrom", "EtymologicallyRelatedTo", "FormOf"]
FOREIGN_RELATIONS = {
    "DerivedFrom": 0.04,
    "ExternalURL": 0.3,
    "FormOf": 0.14,
    "HasContext": 0.03,
    "IsA": 0.02,
    "RelatedTo": 0.27,
    "Synonym": 0.2,
}
LANGUAGES = ["de", "es", "fi", "fr", "it", "ja", "la", "pt", "ru", "zh"]
SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
ROWS_PER_WRITE = 200_000


def invented_words(numbers):
    """A different word of four syllables for each number."""
    numbers = np.asarray(numbers, np.int64) * 7919 % len(SYLLABLES) ** 4
    places = (numbers // len(SYLLABLES) ** place % len(SYLLABLES) for place in range(4))
    return pl.select(pl.concat_str(*(pl.Series(SYLLABLES).gather(p) for p in places))).to_series()


def merged_graph(sample, concepts, edges, chance):
    ranked = sample.concepts.sort("degree", "name", descending=[True, False])
    degrees = ranked["degree"].to_numpy()[np.arange(concepts) * len(ranked) // concepts]
    real = ranked["name"].head(concepts)
    invented = invented_words(np.arange(2 * concepts))
    names = pl.concat([real, invented.filter(~invented.is_in(real.implode()))]).head(concepts)

    def facts(ends):
        like = sample.edges[chance.integers(len(sample.edges), size=len(ends) // 2)]
        head, tail = (names.gather(ends[side::2][: len(like)]) for side in (0, 1))
        return like.with_columns(head=head, tail=tail).filter(pl.col("head") != pl.col("tail"))

    ends = np.repeat(np.arange(concepts), degrees)
    spare = chance.choice(ends, edges)
    drawn = pl.concat([facts(chance.permutation(ends)), facts(spare)])
    return drawn.unique(["head", "relation", "tail"], keep="first", maintain_order=True).head(edges)


def english_rows(graph, count, chance):
    """The graph under ConceptNet's own relation names, among rows that an ingest drops."""
    sources = {name: [*r.sources, *r.swapped_sources] for name, r in RELATIONS.items()}
    choices = pl.col("relation").cast(pl.String).replace_strict(sources)
    source = choices.list.get(pl.int_range(pl.len()) % choices.list.len())
    swapped = source.is_in([name for r in RELATIONS.values() for name in r.swapped_sources])
    rows = graph.select(
        relation=source,
        start="/c/en/" + pl.when(swapped).then("tail").otherwise("head"),
        end="/c/en/" + pl.when(swapped).then("head").otherwise("tail"),
        weight="weight",
    )

    def some(size):
        return rows[chance.integers(len(rows), size=int(size))]

    repeats = some(REPEATED_SHARE * len(rows)).with_columns(pl.col("start") + "/n/wn/artifact")
    loops = some(SELF_LOOP_SHARE * len(rows)).with_columns(end=pl.col("start") + "/v")
    others = some(count - len(rows) - len(repeats) - len(loops))
    others = others.with_columns(relation=pl.Series(chance.choice(UNMERGED, len(others))))
    return pl.concat([rows, repeats, loops, others])


def foreign_rows(relation, language, count, english, chance):
    """A third of them end in an English concept, as translations do."""
    own = f"/c/{language}/" + invented_words(chance.integers(count // 3 + 1, size=count)).sort()
    rows = pl.DataFrame({"start": own, "english": english.gather(chance.integers(999, size=count))})
    start = pl.col("start")
    if relation == "ExternalURL":
        end = f"http://{language}.wiktionary.org/wiki/" + start.str.split("/").list.last()
    else:
        end = pl.when(pl.int_range(pl.len()) % 3 == 0).then("english").otherwise(start + "ción")
    return rows.select(relation=pl.lit(relation), start=start + "/n", end=end, weight=1.0)


def lines(rows):
    details = {
        "dataset": "/d/generated/en",
        "license": "cc:by-sa/4.0",
        "sources": [{"contributor": "/s/resource/generated/en", "process": "/s/process/random/1"}],
    }
    return rows.select(
        pl.format("/a/[/r/{}/,{}/,{}/]", "relation", "start", "end").alias("uri"),
        pl.format("/r/{}", "relation").alias("relation"),
        "start",
        "end",
        (json.dumps(details)[:-1] + ', "weight": ' + pl.col("weight").cast(pl.String) + "}"),
    )


def generate(sample, target, scale=1.0, seed=0):
    chance = np.random.default_rng(seed)
    rows, english_count, concepts, edges = (
        round(scale * size) for size in (ROWS, ENGLISH_ROWS, CONCEPTS, EDGES)
    )
    graph = merged_graph(read_dump(sample).tables, concepts, edges, chance)
    english = english_rows(graph, english_count, chance)
    blocks = [(relation, language) for relation in FOREIGN_RELATIONS for language in LANGUAGES]
    shares = [FOREIGN_RELATIONS[relation] / len(LANGUAGES) for relation, _ in blocks]
    counts = dict(zip(blocks, chance.multinomial(rows - english_count, shares), strict=True))
    counts |= {(relation, "en"): None for relation in english["relation"].unique()}
    with gzip_ng.open(target, "wb", compresslevel=6) as stream:
        for (relation, language), count in sorted(counts.items()):
            if language == "en":
                block = english.filter(relation=relation).sort("start", "end", "weight")
            else:
                block = foreign_rows(relation, language, count, english["end"], chance)
            for part in block.iter_slices(ROWS_PER_WRITE):
                text = lines(part).write_csv(
                    separator="\t", include_header=False, quote_style="never"
                )
                stream.write(text.encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path, help="ConceptNet assertions to take the skew from")
    parser.add_argument("target", type=Path, help="the .csv.gz file to write")
    parser.add_argument("--scale", type=float, default=1.0, help="1 is the official size")
    parser.add_argument("--seed", type=int, default=0)
    generate(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
