"""English words' dictionary forms, from spaCy's table."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.lookups import Table


@cache
def _lemmas() -> Table:
    from spacy.lookups import load_lookups

    return load_lookups("en", ["lemma_lookup"]).get_table("lemma_lookup")


@lru_cache(maxsize=2**14)
def lemma(word: str) -> str:
    return str(_lemmas().get(word, word)).lower()
