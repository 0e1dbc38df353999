from retrieval.offensive import is_offensive
from tests.support import embedded, kgvqa, write_dump

OFFENSIVE = "blumpkin, Shitty weather, dog_shit, whores, an ass, porch-monkey, have sex, slut"
INNOCENT = """cocktail, peacock, shuttlecock, assess, grass, class, titmouse, blue tit, sextant,
Essex, analysis, canal, cucumber, scrap, grape, therapist, spice, raccoon, Japan, pussy willow,
shitake, Montenegro, Dickens, button, document, hoe, spade, cracker, chicken breast, Uranus"""


def test_offensive_words_are_told_from_their_look_alikes():
    assert [each for each in OFFENSIVE.split(", ") if not is_offensive(each)] == []
    assert [each for each in INNOCENT.split(",") if is_offensive(each.strip())] == []


@embedded
def test_they_are_never_offered_but_the_graph_stays_whole(store, tmp_path):
    facts = [("blumpkin", "RelatedTo", "toilet", 9.0), ("toilet", "AtLocation", "bathroom")]
    facts += [("blumpkin", "RelatedTo", "bathroom"), ("fruit", "RelatedTo", "homosexual")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
    asked = "-q", "What is related to a bathroom?", "--labels"

    for labels in ("toilet,fruit", "blumpkin"):
        for command in ("ask", "paths"):
            result = kgvqa(command, *asked, labels)
            offered = str([result.get(key) for key in ("answer", "runners_up", "paths")])
            assert "blumpkin" not in offered and "homosexual" not in offered
    assert kgvqa("paths", *asked, "toilet")["paths"]
    assert "blumpkin" in str(kgvqa("paths", "--all", *asked, "toilet")["paths"])

    (table := tmp_path / "tools.csv").write_text("head,relation,tail\nfile,has cut,bastard\n")
    kgvqa("ingest", "facts", table)
    assert "bastard" in str(kgvqa("paths", "-q", "Which cut?", "--labels", "file")["paths"])
