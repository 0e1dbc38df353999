"""Random catalogues with questions, put together from catalogues/attributes.txt and values.txt.

They teach what few written questions can: which words make which hop, and that a neighbouring
attribute is not the one asked for.
"""

import csv
import random
import re
from typing import NamedTuple

from benchmarks.catalogue_data import FOLDER, Catalogue
from retrieval.queries import grammar
from retrieval.queries.words import PREPOSITIONS, is_participle

SCOPES = ["trade", "record", "general", "picture"]
NAMES = {
    "PERSON": [
        f"{a} {b}"
        for a, b in zip(
            "Ana Ben Chloe Dev Eli Faye Gus Hana".split(),
            "Moss Iyer Roth Lund Cole Diaz Park Webb".split(),
            strict=True,
        )
    ],
    "COMPANY": "Altona Group,Brexley,Corvid Trading,Dunmore,Elkhorn Works".split(","),
    "THING": "lantern,canoe,tripod,easel,barrel,sledge,telescope,anvil".split(","),
}
NOUNS = {
    "PERSON": ["person", "member"],
    "COMPANY": ["company", "firm"],
    "THING": ["item", "product", "thing"],
}
RANGES = {
    "THING": ("price", "date recorded"),
    "PERSON": ("phone", "identity number"),
    "COMPANY": ("founder", "sponsor"),
}
OF_COMPANIES = "phone,email,website,postal address,city,country,lead time,opening hours".split(",")
MODIFIERS = "previous original average estimated planned official second usual preferred".split()
VERBS = [
    each.split()
    for each in """audit audits audited auditor, heat heats heated heater,
    cool cools cooled cooler, charge charges charged charger, follow follows followed follower,
    use uses used user, advise advises advised adviser, employ employs employed employer,
    support supports supported supporter, drive drives driven driver, hold holds held holder,
    teach teaches taught teacher, protect protects protected protector, lead leads led leader,
    test tests tested tester, fund funds funded funder, block blocks blocked blocker""".split(",")
]
ASK_FOR_AGENT = "{wh} {does} {x}?", "{wh} is {x} {done} by?", "{wh} is {x}'s {doer}?"
ASK_FOR_PATIENT = (
    "{wh} does {x} {do}?",
    "{wh} is {done} by {x}?",
    "Whose {doer} is {x}?",
    "Which {noun}s does {x} {do}?",
)
ASK_BACKWARDS = (
    *("Which {noun}s have {x} as their {name}?", "Whose {name} is {x}?", "List the {x} {noun}s."),
    *("What do we have with the {name} {x}?", "Name a {noun} whose {name} is {x}."),
    *("How many {noun}s have {x} as their {name}?", "How many {x} {noun}s are there?"),
)
ASK_FOR_OTHERS = "{wh} else has the same {name} as {x}?", "Which other {noun}s share {x}'s {name}?"
ASK_WHETHER = "Is {x}'s {name} {value}?", "Is the {name} of {x} {value}?", "Is {x} {verb} {value}?"
UNKNOWN_THINGS = "kayak,shovel,trumpet,mattress,padlock,Ida Novak".split(",")
_POINTER = re.compile(
    r"\b(this one|it|this|he|she|him|they|them|these)\b(?! (?:\w+ )?(?:person|company))",
    re.IGNORECASE,
)
_OWNER = re.compile(r"\b(its|his|her|their)\b", re.IGNORECASE)


class Topic(NamedTuple):
    name: str
    scope: int
    names: list[str]
    questions: list[str]

    def half(self, number):
        return self._replace(names=self.names[number::2], questions=self.questions[number::2])


def read_topics():
    rows = (line.split(" | ") for line in (FOLDER / "attributes.txt").read_text().splitlines())
    return [Topic(a, SCOPES.index(b), c.split("; "), d.split("; ")) for a, b, c, d in rows]


def read_values():
    rows = (line.split(" | ") for line in (FOLDER / "values.txt").read_text().splitlines())
    return {name: values.split("; ") for names, values in rows for name in names.split("; ")}


def filled(value, number=40):
    """A value of values.txt, with something in place of DATE, CODE and #."""
    value = value.replace("DATE", f"20{10 + number % 20}-0{1 + number % 9}-12")
    return value.replace("CODE", "KT-#").replace("#", str(number))


def _nouns(names):
    def is_noun(name):
        words = name.split()
        is_adjective = grammar.parse(name).degree and len(words) == 1
        return not (words[-1] in PREPOSITIONS or is_participle(words[-1]) or is_adjective)

    return list(filter(is_noun, names))


class Generator:
    """Questions use only one half of the wordings, so that topics can be fitted to the other."""

    def __init__(self, seed, half):
        self.chance, self.half = random.Random(seed), half
        self.values = {name: each[half::2] or each for name, each in read_values().items()}
        self.topics = {x.name: x for x in read_topics() if x.name in self.values}
        self.subject = self.chance.choice(["THING", "THING", "PERSON"])
        self.columns, self.absent, self.titles = {}, {}, {}
        self._choose_columns(self.subject)
        self.verb = dict(
            zip(("do", "does", "done", "doer"), self.chance.choice(VERBS), strict=True)
        )
        self.verb_title = self.chance.choice(["{does}", "{done} by", "{doer}", "{doer} of"]).format(
            **self.verb
        )

    def _choose_columns(self, kind):
        chance, order = self.chance, [each.name for each in read_topics()]
        first, last = map(order.index, RANGES[kind])
        pool = order[first : last + 1] + OF_COMPANIES * (kind == "COMPANY")
        if kind == "THING":
            start = chance.randrange(len(order) - 40)
            pool = order[start : start + 40] + chance.sample(order[:110], 15)
        pool = [name for name in dict.fromkeys(pool) if name in self.values]
        links = [x for x in pool if self.values[x][0] in NAMES]
        count = 9 if kind == self.subject else 5
        chosen = chance.sample(pool, count) + chance.sample(links, min(len(links), 2))
        self.columns[kind] = list(dict.fromkeys(chosen))
        for name in self.columns[kind]:
            names = self.topics[name].names
            self.titles.setdefault(name, chance.choice([*names[:3], *_nouns(names)]))
        self.absent[kind] = pool
        for name in self.columns[kind]:
            if (other := self.values[name][0]) in NAMES and other not in self.columns:
                self._choose_columns(other)

    def _value(self, name):
        value = self.chance.choice(self.values[name])
        return (
            self.chance.choice(NAMES[value])
            if value in NAMES
            else filled(value, self.chance.randint(2, 900))
        )

    def catalogue(self, folder, count):
        folder.mkdir(parents=True, exist_ok=True)
        facts = [
            (thing, self.titles[name], self._value(name))
            for kind, columns in self.columns.items()
            for thing in NAMES[kind]
            for name in columns
            if self.chance.random() < (0.5 if kind == "PERSON" else 0.9)
        ]
        things = NAMES[self.subject]
        facts += [(x, self.verb_title, self.chance.choice(things)) for x in things[:6]]
        self.facts = facts
        with (table := folder / "facts.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("head", "relation", "tail"), *facts])
        return Catalogue(folder.name, [table], [self._question() for _ in range(count)])

    def _name(self, topic):
        title, names = self.titles.get(topic), _nouns(self.topics[topic].half(self.half).names)
        return (
            title
            if title and _nouns([title]) and self.chance.random() < 0.3
            else self.chance.choice(names or [topic])
        )

    def _question(self):
        """With the titles of its hops, or None if the tables cannot answer it."""
        chance, kind = self.chance, self.subject
        thing, noun = chance.choice(NAMES[kind]), chance.choice(NOUNS[kind])
        is_named = chance.random() < 0.2
        phrase = (
            ("the " * thing.islower() + thing)
            if is_named
            else chance.choice(["this", f"this {noun}"])
        )
        present = {name for each in self.columns.values() for name in each}
        labels = [chance.choice(NAMES[kind])] * chance.randrange(2) if is_named else [thing]
        asked = {"labels": labels, "is_named": is_named}
        slots = self.verb | {"x": phrase, "noun": noun, "wh": "Who" if kind == "PERSON" else "What"}
        wants_agent = chance.random() < 0.5
        is_forward = wants_agent != (
            self.verb_title == self.verb["does"] or self.verb_title.endswith(" of")
        )
        verb_hop, hops = "~" * (not is_forward) + self.verb_title, []
        if (style := chance.random()) < 0.08:
            text = chance.choice(ASK_FOR_AGENT if wants_agent else ASK_FOR_PATIENT)
            return asked | {"question": text.format(**slots), "hops": [verb_hop]}
        if style < 0.18:
            return asked | self._backwards(slots, is_for_others=style < 0.11)
        if style > 0.94:
            return asked | self._whether(slots)
        if style < 0.23:
            clause = "the {noun} that {does} {x}" if wants_agent else "the {noun} that {x} {does}"
            phrase, hops = clause.format(**slots), [verb_hop]
        elif style < 0.26:
            phrase, hops = (
                "the " * (other := chance.choice(UNKNOWN_THINGS)).islower() + other,
                [None],
            )
        for _ in range(chance.choice([0, 0, 0, 1, 1, 1, 2]) * (not hops)):
            if links := [x for x in self.columns[kind] if self.values[x][0] in NAMES]:
                absent = [
                    x for x in self.absent[kind] if x not in present and self.values[x][0] in NAMES
                ]
                link = chance.choice(absent if absent and chance.random() < 0.08 else links)
                # "What is the lead time?" may leave out the only supplier.
                rivals = [x for x in links if self.values[x] == self.values[link] != [kind]]
                is_implied = rivals == [link] and chance.random() < 0.25
                phrase = phrase if is_implied else self._of(self._name(link), phrase)
                hops.append(self.titles[link] if link in links else None)
                if (kind := self.values[link][0]) not in self.columns:
                    kind = self.subject
        absent = [name for name in self.absent[kind] if name not in present]
        topic = chance.choice(absent if chance.random() < 0.22 else self.columns[kind])
        hops.append(self.titles[topic] if topic in present else None)
        name, style = self._name(topic), chance.random()
        if style < 0.03:
            name, hops = f"{chance.choice(MODIFIERS)} {name}", [None]
        text = self._written(topic, phrase, len(hops) > 1 or is_named) if style > 0.45 else None
        opening = "Who is" if self.values[topic] == ["PERSON"] else "What is"
        text = (
            text or f"{chance.choice([opening, opening, 'Tell me', ''])} {self._of(name, phrase)}?"
        )
        return asked | {"question": text.strip(), "hops": None if None in hops else hops}

    def _whether(self, slots):
        """About a value that the tables may not have anywhere."""
        columns = [x for x in self.columns[self.subject] if not re.search(r"\d", self._value(x))]
        topic = self.chance.choice(columns or self.columns[self.subject])
        value = self.chance.choice(read_values()[topic])
        value = self.chance.choice([*NAMES[value], "Norland"]) if value in NAMES else filled(value)
        verbs = [x for x in self.topics[topic].names if x.split()[-1] in PREPOSITIONS]
        slots = slots | {
            "name": self._name(topic),
            "value": value,
            "verb": self.chance.choice(verbs or [""]),
        }
        text = " ".join(self.chance.choice(ASK_WHETHER).format(**slots).split())
        return {"question": text, "hops": [self.titles[topic]], "value": value}

    def _backwards(self, slots, is_for_others):
        """A hop that is walked backwards has a ~ before its title."""
        columns = {self.titles[name]: name for name in self.columns[self.subject]}
        facts = [x for x in self.facts if x[1] in columns and not re.search(r"\d", x[2])]
        _, title, value = self.chance.choice(facts or [x for x in self.facts if x[1] in columns])
        slots = slots | {"name": self._name(columns[title])}
        if is_for_others:
            text = self.chance.choice(ASK_FOR_OTHERS).format(**slots)
            return {"question": text, "hops": [title, f"~{title}"]}
        is_named = self.chance.random() < 0.7
        text = self.chance.choice(ASK_BACKWARDS).format(
            **slots | {"x": value if is_named else "this"}
        )
        labels = [] if is_named else [value]
        return {
            "question": text,
            "hops": [f"~{title}"],
            "labels": labels,
            "is_named": is_named,
            "counts": text.startswith("How"),
        }

    def _of(self, name, owner):
        if " of " in owner or self.chance.random() < 0.5:
            return f"the {name} of {owner}"
        return f"its {name}" if owner == "this" else f"{owner}'s {name}"

    def _written(self, topic, phrase, must_name):
        """One of the topic's own questions, about `phrase`."""
        options = []
        for text in self.topics[topic].half(self.half).questions:
            syntax = grammar.parse(text)
            if (
                syntax.opening == "whether"
                or syntax.bounds
                or syntax.negation
                or (syntax.has("which", "cheaper") and syntax.degree)
            ):
                continue
            if not must_name:
                options.append(text)
            elif len(_POINTER.findall(text)) + len(_OWNER.findall(text)) == 1 and not re.search(
                r"\b(this|these) \w+", text
            ):
                options.append(
                    _OWNER.sub(f"{phrase}'s", text)
                    if _OWNER.search(text)
                    else _POINTER.sub(phrase, text)
                )
        return self.chance.choice(options) if options else None
