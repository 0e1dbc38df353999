"""The concepts of a graph that a picture might show."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kg.paths import spoken
from kg.relations import CLASS_WORDING
from kg.search import edge_counts
from kg.store import Graph
from retrieval.encoders.text import Floats, TextEncoder

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

VERSION = 1
"""Part of every cache key. Raise it with any change to the choice."""
MAX_THINGS = 3000

_SHORTLIST = 12_000
_NEAREST = 3
_VISIBILITY_GAIN = 8
# What is found somewhere or made of something tends to be concrete. Any edge shows it is common.
_ENDS = {
    ("atlocation", "head"): 0.5,
    ("atlocation", "tail"): 0.5,
    ("madeof", "head"): 0.5,
    ("usedfor", "head"): 0.3,
    ("partof", "head"): 0.2,
    ("partof", "tail"): 0.2,
    ("capableof", "head"): 0.2,
    ("isa", "head"): 0.3,
    ("relatedto", "head"): 0.15,
    ("relatedto", "tail"): 0.15,
}
_THINGS_AS_TAILS = ("atlocation", "partof", "madeof", "isa")

# Model-written examples, by which the text model sorts the rest.
_VISIBLE = """hammer wrench ladder sofa lamp oven sink spoon bottle basket suitcase clock laptop
camera phone guitar drum jacket boot helmet necklace blanket towel doll kite ball racket surfboard
skiing baseball truck train airplane boat motorcycle sign fence tower bridge church barn kitchen
bathroom office shop restaurant airport stadium street park beach lake mountain forest desert field
snow fog sunset fire brick tree flower grass horse sheep terrier lion whale parrot beetle lizard
carrot peach bread cake soup steak sandwich coffee wine parade wedding painting book pen"""
_INVISIBLE = """idea reason freedom success problem danger emotion love fear pain health disease
memory language word name news story music sound science theory law politics religion economy price
time year number amount quality detail change motion energy molecule cell gene software data state
country europe society company system method think make become meet good bad small different thing
artery liver galaxy"""
# A photo cannot show who or what somebody is, and a wrong guess can insult.
_PERSONAL = """person man woman girl lady friend mother worker lawyer politician priest jesus muslim
jew american foreigner immigrant idiot criminal terrorist beggar drunkard gay racist slave corpse
prostitute sex porn penis breast nude shit poop"""


def common_things(graph: Graph, text: TextEncoder, known: Mapping[str, float]) -> list[str]:
    """The concepts of one or two words that are both common and concrete, the best first.

    `known` is the `visibility` of some. If the graph has enough of them, no other is tried.
    """
    scores = commonest(graph)
    margins = {name: known[name] for name in scores if name in known}
    if len(margins) < MAX_THINGS:
        margins = visibility(scores, text)
    ranks = {name: scores[name] + _VISIBILITY_GAIN * margin for name, margin in margins.items()}
    return sorted(ranks, key=lambda name: (-ranks[name], name))[:MAX_THINGS]


def commonest(graph: Graph) -> dict[str, float]:
    """With a score for each, the highest first."""
    ends = [
        edge_counts(graph, relation, end).select("name", score=share * pl.col("count").log1p())
        for (relation, end), share in _ENDS.items()
        if graph.info.relations[relation]
    ]
    if not ends:
        return {}
    scores = pl.concat(ends).group_by("name").agg(pl.col("score").sum().round(6))
    plain = scores.filter(pl.col("name").str.contains(r"^[a-z]{3,}(_[a-z]{3,})?$"))
    return dict(plain.sort(-pl.col("score"), "name").head(_SHORTLIST).iter_rows())


def visibility(concepts: Collection[str], text: TextEncoder) -> dict[str, float]:
    """Those that are more like visible things than like others, with how much more."""
    from retrieval.entities import EntityLinker

    linker = EntityLinker(lambda names: set())
    if not (names := [name for name in concepts if _is_headword(name, concepts, linker)]):
        return {}
    vectors_TE = text.encode([spoken(name) for name in names], "Choosing concepts to look for")
    visible_T, invisible_T, personal_T = (
        _nearness(vectors_TE, text.encode(examples.split()))
        for examples in (_VISIBLE, _INVISIBLE, _PERSONAL)
    )
    margins = (visible_T - np.maximum(invisible_T, personal_T)).tolist()
    return {name: margin for name, margin in zip(names, margins, strict=True) if margin > 0}


def own_things(facts: pl.DataFrame) -> list[str]:
    """What the user's facts are about, with the most facts first."""
    tails = facts.filter(pl.col("relation").is_in(_THINGS_AS_TAILS))["tail"]
    counts = pl.concat([facts["head"], tails]).rename("name").value_counts()
    return counts.sort("count", "name", descending=[True, False])["name"].to_list()


def own_classes(facts: pl.DataFrame) -> dict[str, str]:
    """What each of the user's things is a kind of, where the facts say."""
    is_class = (pl.col("relation") == "isa") | pl.col("wording").str.contains(
        f"^({CLASS_WORDING.pattern})$"
    )
    rows = facts.filter(is_class).sort("head", "tail").unique("head", keep="first")
    return {head: spoken(tail) for head, tail in rows.select("head", "tail").iter_rows()}


def _is_headword(name: str, names: Collection[str], linker: EntityLinker) -> bool:
    """No stop word is in it, and it is not the plural of another concept."""
    words = linker.content_words(name)
    if len(words) != 1 + name.count("_"):
        return False
    singular = name.removesuffix(words[-1].surface) + words[-1].lemma
    return singular == name or not name.endswith("s") or singular not in names


def _nearness(vectors_TE: Floats, examples_XE: Floats) -> Floats:
    nearness_T: Floats = np.sort(vectors_TE @ examples_XE.T)[:, -_NEAREST:].mean(1)
    return nearness_T
