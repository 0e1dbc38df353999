"""Which questions the tables must answer or refuse, and which others may be tried on."""

from kg.relations import OTHER
from retrieval.lemmas import lemma
from retrieval.queries.execution import listed
from retrieval.queries.linking import EXACT, Referent
from retrieval.queries.readings import ONE_NAMED, ONE_SEEN, Reading
from retrieval.queries.search import ReadingSearch
from retrieval.queries.topics import GENERAL, PICTURE, RECORD, TRADE, Topics
from retrieval.queries.words import DETERMINERS

_LIKELY = 0.4
_NEAR = 0.6
_LOOKS = frozenset(
    """colour colours color colors shape pattern red orange yellow green blue purple pink brown
    black white grey gray round square striped""".split()
)


def _is_generic(search: ReadingSearch, mention: Referent) -> bool:
    """ "An umbrella" and "umbrellas" are no particular one."""
    syntax, span = search.syntax, mention.span
    before, last = syntax.word(span.start - 1), syntax.word(span.stop - 1)
    is_plural = lemma(last) != last and not any(
        x.text.lower().endswith(last) for x in mention.nodes
    )
    is_bare = before not in DETERMINERS and before not in ("which", "what", "many", "all")
    is_name = syntax.typed[span.start][0].isupper() and span.start > 0
    return before in ("a", "an") or (is_plural and is_bare and not is_name)


def is_general(search: ReadingSearch, reading: Reading, topics: Topics) -> bool:
    """As "What is an umbrella for?" is, and "What does an umbrella cost?" is not."""
    if search.syntax.has("why"):
        return True
    if reading.hops != list(reading.before[:1]) or not reading.before[0].forward:
        return False
    if reading.start == ONE_SEEN and search.syntax.pointer is not None:
        return False
    names = {name for each in reading.subjects for name in each.names}
    mentions = [each for each in search.mentions if not names.isdisjoint(each.names)]
    is_common = topics.scopes(search.similarity.topics_T)[GENERAL] > _LIKELY
    is_common |= reading.before[0].relation != OTHER
    return is_common and any(_is_generic(search, each) for each in mentions)


def _is_about_the_picture(search: ReadingSearch) -> bool:
    """Then a thing that the tables lack may be the answer, unless it names one of their own."""
    syntax = search.syntax
    has_a_name = any(each.text[0].isupper() and each.span.start for each in search.mentions)
    is_wide = syntax.names_the_picture or syntax.asks_for_a_thing
    return (is_wide or search.constraints.is_about_a_scene) and not has_a_name


def is_a_final_refusal(search: ReadingSearch, reading: Reading, topics: Topics) -> bool:
    """For a question whose reading finds nothing."""
    if _asks_about_trade(search, topics):
        return True
    if is_general(search, reading, topics) or _is_about_the_picture(search):
        return False
    # Among other things, one of the user's is the subject only if the question says so.
    is_picked_out = search.syntax.pointer is not None or not search.unknown_labels
    return is_picked_out or bool(reading.mentions) or is_for_the_tables(search, topics)


def _things(search: ReadingSearch) -> list[Referent]:
    """Those of the user's that the question is about."""
    named = [x for x in search.mentions if x.match == EXACT and x.leads_to_a_thing]
    if named:
        return [each for each in named if not _is_generic(search, each)]
    return list(search.seen)


def _asks_about_trade(search: ReadingSearch, topics: Topics) -> bool:
    return topics.scopes(search.similarity.topics_T)[TRADE] > _LIKELY


def is_for_the_tables(search: ReadingSearch, topics: Topics) -> bool:
    """For a question that has no reading."""
    similarity, syntax = search.similarity, search.syntax
    scopes = topics.scopes(similarity.topics_T)
    if _asks_about_trade(search, topics):
        return True
    is_record = scopes[TRADE] + scopes[RECORD] > _LIKELY
    is_vague = syntax.opening == "what" and not similarity.positions
    if scopes[PICTURE] > _LIKELY or syntax.has("why") or is_vague or _is_about_the_picture(search):
        return False
    if not _things(search):
        agreement = (search.vectors.topics_AT @ similarity.topics_T).max()
        is_a_column = agreement > _LIKELY / 2 or _nearest(search) is not None
        is_indefinite = syntax.pointer is None and syntax.has("a", "an")
        return bool(is_a_column and not is_indefinite and (is_record or syntax.opening == "who"))
    return is_record or _nearest(search) is not None or syntax.opening in ("whether", "when", "who")


def can_be_seen(search: ReadingSearch, topics: Topics) -> bool:
    """As a colour or a posture can, of a thing that is in the picture."""
    seen = {name for each in search.seen for name in each.names}
    if any(x.leads_to_a_thing and seen.isdisjoint(x.names) for x in search.mentions):
        return False
    scopes = topics.scopes(search.similarity.topics_T)
    is_about_looks = not _LOOKS.isdisjoint(search.syntax.words) and scopes[RECORD] < _LIKELY
    return (is_about_looks or scopes[PICTURE] > _LIKELY) and scopes[TRADE] < _LIKELY


def _nearest(search: ReadingSearch) -> str | None:
    """The title of an attribute that shares a word with the question."""
    similarity = search.similarity
    affinity_A = similarity.affinity_WA.max(0, initial=0)
    if things := _things(search):
        usual = search.shares(Reading(ONE_NAMED, tuple(things)))
        affinity_A = affinity_A * [x in usual or x.inverse in usual for x in search.vectors.hops]
    best = int((similarity.relevance_A * (affinity_A > _NEAR)).argmax())
    return (
        search.schema.attribute(search.vectors.hops[best]).title
        if affinity_A[best] > _NEAR
        else None
    )


def why_no_reading(search: ReadingSearch) -> str:
    syntax, unknown_labels = search.syntax, search.unknown_labels
    named = [label for label in unknown_labels if syntax.has(label.lower())]
    things = _things(search)
    if missing := (named if not search.mentions and syntax.pointer is None else []) or (
        [] if things else unknown_labels
    ):
        return f"Your tables have nothing called {listed((f'"{x}"' for x in missing), 'or')}."
    if not things:
        return (
            "The question names nothing that is in your tables, or asks for what they do not hold."
        )
    names = listed((each.nodes[0].text for each in things), "or")
    if not search.mentions and syntax.pointer is None:
        return f"Your tables do not say that, or it is about something other than {names}."
    near = _nearest(search)
    return f"Your tables do not say that about {names}." + (
        f' The nearest is "{near}".' if near else ""
    )
