import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.baselines import networkx_paths
from ingest.conceptnet import read_dump
from kgvqa.pretrained import model_files, model_names
from retrieval import neighbourhoods
from retrieval.cache import Cache
from retrieval.retriever import Query, Retriever
from tests.support import FACTS, write_dump

NAMES = ["cat", "dog", "milk", "bone", "house", "garden", "person"]
facts = st.lists(
    st.tuples(
        st.sampled_from(NAMES),
        st.sampled_from(["IsA", "HasA", "RelatedTo", "UsedFor"]),
        st.sampled_from(NAMES),
        st.sampled_from([1.0, 1.0, 2.0]),
    ),
    min_size=8,
    max_size=30,
)
names = st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True)


@pytest.fixture
def retriever_of(store, tmp_path, text_encoder):
    def build(facts):
        store.publish(read_dump(write_dump(tmp_path / "dump.csv.gz", facts)).tables)
        return Retriever(store.open(), text_encoder)

    return build


def best(retriever, question, *labels, count=10):
    return next(retriever.top_paths([Query(question, labels, count)])).paths


@settings(max_examples=15)
@given(facts, names, names)
def test_both_searches_give_the_oracles_walks(retriever_of, tmp_path, facts, asked, seen):
    retriever = retriever_of([*facts, FACTS[0]])
    oracle = networkx_paths.load(tmp_path / "dump.csv.gz")
    query = Query(", ".join(asked), tuple(seen))

    [literal] = retriever.all_paths([query])
    joined, _ = retriever.all_paths([query, query])

    walks = sorted(map(tuple, networkx_paths.walks(oracle, asked, seen)))
    assert sorted(path.concepts for path in literal.paths) == walks
    assert joined == literal
    for path in literal.paths:
        for start, end, edge in zip(path.concepts, path.concepts[1:], path.edges, strict=False):
            known = oracle[start][end]["facts"]
            assert known[edge[:3]] == edge.weight == max(known.values())
    ranked = best(retriever, query.question, *seen, count=1000)
    single = {(other, name) for name in seen if name in oracle for other in oracle[name]}
    assert sorted(path.concepts for path in ranked) == sorted({*walks, *single})
    assert [path.score for path in ranked] == sorted((p.score for p in ranked), reverse=True)


def test_an_edge_walked_backwards_keeps_its_direction(retriever_of):
    [found] = retriever_of(FACTS).all_paths([Query("Is it in a zoo?", ("cat",))])
    [path] = found.paths
    assert path.concepts == ("zoo", "animal", "cat")
    assert path.text == "animal is found at zoo; cat is a kind of animal"


def test_the_question_decides_the_ranking(retriever_of):
    retriever = retriever_of(
        [*FACTS, ("knife", "AtLocation", "drawer"), ("knife", "MadeOf", "steel")]
    )
    expected = {
        "Can birds sing?": "bird can sing",
        "What is this made of?": "knife is made of steel",
        "What is this used for?": "knife is used for cut",
        "Where is the knife kept?": "knife is found at drawer",
        "Which one could slice bread?": "knife is used for cut",
    }
    assert {q: best(retriever, q, "bird", "knife")[0].text for q in expected} == expected


def test_a_phrase_is_reached_by_its_lemmas_and_by_its_meaning(retriever_of):
    uses = "cut_thing", "open_letter", "spread_butter", "stab"
    retriever = retriever_of([("knife", "UsedFor", use) for use in uses])
    for question in ("What is used for cutting things?", "Which object would slice stuff?"):
        assert best(retriever, question, "knife")[0].concepts[0] == "cut_thing"


def test_a_path_through_a_hub_is_discounted_and_still_found(retriever_of):
    # The two middles differ in a symbol that the text model does not know.
    hub, quiet = "link_\u2603", "link_\u2604"
    facts = [(end, "RelatedTo", middle) for end in ("milk", "cat") for middle in (hub, quiet)]
    facts += [(hub, "RelatedTo", f"spoke_{n}") for n in range(50_000)]
    retriever = retriever_of(facts)

    paths = best(retriever, "milk?", "cat")

    assert [path.concepts[1] for path in paths if len(path.edges) == 2] == [quiet, hub]
    assert len(best(retriever, "milk?", hub)) == 10


def test_ties_go_by_name_whatever_the_load_order(retriever_of):
    tied = [f"thing_{chr(0x2603 + n)}" for n in range(2)] + [
        f"thing_{chr(0x2630 + n)}" for n in range(8)
    ]
    for order in (tied, tied[::-1]):
        retriever = retriever_of([("cat", "IsA", name) for name in order])
        assert [path.concepts[0] for path in best(retriever, "Why?", "cat", count=4)] == tied[:4]


def test_a_batch_equals_single_questions_with_no_neighbourhood_kept(retriever_of, monkeypatch):
    queries = [
        Query("Which animal can purr?", ("cat", "dog")),
        Query("What could you drink from at the dining table in a zoo?", ("cup", "knife")),
        Query("什么?", ("cat",)),
        Query("Which animal?", ()),
    ]
    together = list(retriever_of(FACTS).top_paths(queries))
    monkeypatch.setattr(neighbourhoods, "MAX_CACHED_EDGES", 0)
    retriever = retriever_of(FACTS)
    assert [next(retriever.top_paths([query])) for query in queries] == together


def test_cached_paths_follow_the_graph_and_the_count(retriever_of, tmp_path):
    cache = Cache(tmp_path / "paths.sqlite")
    for facts, count in [(FACTS, 2), (FACTS, 2), (FACTS, 1), (FACTS[2:], 2)]:
        retriever = retriever_of(facts)
        queries = [Query("Which animal can purr?", ("cat",), count)]
        fresh = list(retriever.top_paths(queries))
        assert retriever.cached_top_paths(queries, cache) == fresh


def test_an_interrupted_fill_resumes(tmp_path):
    cache, computed = Cache(tmp_path / "cache.sqlite"), []

    def compute(items):
        if len(computed) == 4:
            computed.append("interrupted")
            raise KeyboardInterrupt
        computed.extend(items)
        return [item.upper().encode() for item in items]

    def fill():
        return cache.fill(list("abcdeab"), str, compute, chunk=2, description="")

    with pytest.raises(KeyboardInterrupt):
        fill()
    assert b"".join(fill()) == b"ABCDEAB"
    assert computed == [*"abcd", "interrupted", "e"]


def test_text_vectors_are_those_of_sentence_transformers(text_encoder):
    from sentence_transformers import SentenceTransformer

    texts = ["cat is a kind of animal", "cup", "What is this, 007?", "cup"]
    model = SentenceTransformer(str(model_files.folder_of(model_names.text_model())))
    expected = model.encode(texts, normalize_embeddings=True)
    assert (text_encoder.encode(texts) * expected).sum(1) == pytest.approx(1, abs=2e-3)


def test_both_searches_cite_the_same_of_two_opposite_edges(retriever_of):
    pairs = ("cat", "pet"), ("pet", "dog"), ("cat", "dog")
    facts = [(a, "RelatedTo", b, 1.0) for pair in pairs for a, b in (pair, pair[::-1])]
    retriever, query = retriever_of(facts), Query("dog", ("cat",))
    [literal] = retriever.all_paths([query])
    assert [path.edges[-1].head for path in literal.paths] == ["cat", "cat"]
    assert list(retriever.all_paths([query, query])) == [literal, literal]
