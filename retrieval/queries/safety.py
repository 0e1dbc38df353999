"""Questions that ask what is safe, of tables that say what is harmful.

"Can cats eat this?" has all the words for "Toxic to: cats", and the opposite answer. So a recorded
harm makes the answer no. That none is recorded never makes it yes.
"""

import re
from itertools import takewhile

from retrieval.lemmas import lemma
from retrieval.queries.attributes import Attribute
from retrieval.queries.grammar import Syntax
from retrieval.queries.words import POINTERS

_HARM = r"""allergens?|toxi\w+|poison\w*|hazard\w*|danger\w*|harm|harms|harmful|risk\w*|warn\w*
    |caution\w*|contra\w+|incompatib\w+|unsuitable|unsafe|interact\w+|avoid|banned|prohibited
    |forbidden|irrita\w+|kills?|damages?|corro\w+|bad|effects|(in)?flammable|explosive"""
_SENSITIVITY = r"allerg(y|ies|ic)|intoleran\w+|sensitiv\w+|avoid\w*"
_SAFE = r"""safe|safely|ok|okay|fine|alright|all right|suitable|suits?|friendly|good|harmless|edible
    |allowed|permitted|compatible|recommended|\w+proof"""
_CONTENT = r"contain\w*|ingredients?|made|materials?|composition|fabric"
_PRESENCE = r"contain\w*|caus\w+|trigger\w*|set off|react\w*|hurts?|wrong|problems?|happens?"

_USES = frozenset(
    """eat drink have take use give feed serve keep store grow plant wear touch handle chew consume
    mix combine apply put spray buy order try""".split()
)
_MODALS = "can could may should".split()
_ASIDES = "if when because since . , ?".split()


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({re.sub(r'\n *', '', pattern)})\b", text))


class SafetyQuestion:
    def __init__(self, syntax: Syntax) -> None:
        words = list(takewhile(lambda word: word not in _ASIDES, syntax.words[syntax.main :]))
        clause, self._whole = " ".join(words), " ".join(syntax.words)
        modals = [n for n, x in enumerate(words[:-1]) if x in _MODALS and words[n + 1] != "you"]
        is_used = any(lemma(word) in _USES for n in modals for word in words[n:])
        # "Can it cut me?" asks about the harm itself.
        is_of_a_user = any(words[n + 1] not in POINTERS for n in modals)
        asks_for_harm, says_safe = _has(f"{_HARM}|{_PRESENCE}", clause), _has(_SAFE, clause)
        self._asks_for_harm = asks_for_harm and syntax.negation is None
        is_whether = syntax.opening == "whether"
        is_hinted = is_used or is_of_a_user or (is_whether and _has(_SENSITIVITY, clause))
        self._is_possible = (says_safe and is_whether) or (
            (says_safe or is_hinted) and not asks_for_harm
        )
        self.is_sure = (says_safe or is_used) and not (asks_for_harm or _has("not|never", clause))

    def asks_what_is_banned_by(self, attribute: Attribute) -> bool:
        """As "Does it react with bleach?" does of "Do not mix with", and not of "Non-toxic"."""
        is_a_ban = attribute.is_negative and attribute.kind != "flag"
        return is_a_ban and self._asks_for_harm and not _has(_CONTENT, attribute.phrase)

    def is_opposed_to(self, attribute: Attribute) -> bool:
        """What a thing contains is a harm only to one who must avoid it."""
        title = attribute.phrase
        if not self._is_possible or attribute.is_negative or _has(_SAFE, title):
            return False
        is_avoided = _has(_CONTENT, title) and _has(_SENSITIVITY, self._whole)
        return is_avoided or _has(_HARM, title) or _has(_SENSITIVITY, title)
