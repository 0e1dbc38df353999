"""Each command's JSON, laid out for people."""

import shlex
from collections.abc import Iterator
from itertools import islice

from rich.console import Group
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text
from rich.tree import Tree

from kg.paths import spoken
from kgvqa.cli.output import Result

_MOST_LINES = 20


def grid(*rows: tuple[str, object], numbers: bool = False) -> Table:
    values = Column(justify="right" if numbers else "left", overflow="fold")
    table = Table.grid(Column(style="bold", no_wrap=True), values, padding=(0, 2))
    for name, value in rows:
        table.add_row(name, f"{value:,}" if isinstance(value, int) else str(value))
    return table


def graph_size(graph: Result) -> str:
    return f"{graph['concepts']:,} concepts, {graph['edges']:,} edges"


def conceptnet(result: Result) -> Group:
    dropped = ((f"dropped: {reason}", count) for reason, count in result["dropped"].items())
    return Group(
        f"{graph_size(result)}, from {result['rows']:,} rows",
        grid(*result["relations"].items(), *dropped, numbers=True),
    )


def loaded_facts(result: Result) -> Group:
    line = "{file}: {facts:,} facts from {rows:,} rows".format(**result)
    if result["replaced"]:
        line += f", in place of {result['replaced']:,}"
    dropped = ((f"dropped: {why}", count) for why, count in result["dropped"].items() if count)
    differing = (
        f"{name} still gives other values for the same things and relations ({count:,} facts). "
        f"If it is out of date, run `kgvqa facts remove {shlex.quote(name)}`."
        for name, count in result["differing"].items()
    )
    counts = grid(*islice(result["relations"].items(), 30), *dropped, numbers=True)
    keys = (
        f"Each row{each['sheet'] and ' of ' + each['sheet']} is a thing, named by the column "
        f'"{each["column"]}". --key chooses another.'
        for each in result["keys"]
    )
    photos = [loaded_examples(result["examples"])] if "examples" in result else []
    return Group(line, *keys, counts, *_skipped(result), *differing, *photos)


def loaded_examples(result: Result) -> Group:
    lines = [
        "{photos:,} example photos of {things:,} things, {added:,} of them new".format(**result)
    ]
    lines[0] += f", in place of {result['removed']:,}" * bool(result["removed"])
    lines += (f"Skipped: {each}" for each in result["skipped"][:_MOST_LINES])
    if confused := result["confused"]:
        lines.append("Easily confused, so add photos that show how they differ:")
        lines += (f"  {' and '.join(each['things'])}" for each in confused[:_MOST_LINES])
    if names := result["without_facts"]:
        more = f" and {len(names) - _MOST_LINES:,} more" * (len(names) > _MOST_LINES)
        lines.append(f"Your facts do not name {', '.join(names[:_MOST_LINES])}{more}.")
    return Group(*lines)


def examples(result: Result) -> Table | str:
    rows = [(each["name"], "\n".join(each["photos"])) for each in result["things"]]
    return grid(*rows) if rows else "There are no examples. Run `kgvqa ingest examples FOLDER`."


def removed_examples(result: Result) -> str:
    return (
        f"Removed {result['removed']:,} photos of {', '.join(result['things'][:_MOST_LINES])}"
        + (" and others." if len(result["things"]) > _MOST_LINES else ".")
    )


def _skipped(result: Result) -> Iterator[str]:
    return (f"Skipped {each}." for each in result.get("skipped", ()))


def fact_files(result: Result) -> Table | str:
    rows = [
        (x["file"], "{facts:,} facts, {path}".format(**x) + " (gone)" * (x["exists"] is False))
        for x in result["files"]
    ]
    return grid(*rows) if rows else "No facts are loaded. Run `kgvqa ingest facts FILE`."


def facts(result: Result) -> str:
    return "\n".join(fact["text"] + _credit([fact]) for fact in result["facts"])


def removed_facts(result: Result) -> str:
    return "Removed the {removed:,} facts of {file} ({path}).".format(**result)


def origins(edges: list[Result]) -> list[str]:
    """Where in the user's files some edges are from."""

    def origin(edge: Result) -> str:
        cell = (f"{part} {edge[part]}" for part in ("sheet", "row", "column") if part in edge)
        return ": ".join(filter(None, [", ".join([edge["file"], *cell]), edge.get("source")]))

    return list(dict.fromkeys(origin(edge) for edge in edges if "file" in edge))


def _credit(edges: list[Result]) -> str:
    return "".join(f"  [{each}]" for each in origins(edges))


def _dataset_line(dataset: Result) -> str:
    line = "{name}: {questions:,} questions, {images:,} images from {visual_source}".format(
        **dataset
    )
    missing = dataset["missing_images"]
    return f"{line}; {missing:,} images are missing, so scores are partial" if missing else line


def dataset(result: Result) -> Group:
    split_by = [f"Split by {result['split_by']}."] if "split_by" in result else []
    splits = grid(*result["splits"].items(), numbers=True)
    return Group(_dataset_line(result), splits, *split_by, *_skipped(result))


def _chain(path: Result) -> Text:
    line = Text(path["concepts"][0])
    for edge, concept in zip(path["edges"], path["concepts"][1:], strict=True):
        arrow = " -{}-> " if edge["tail"] == concept else " <-{}- "
        line.append(arrow.format(edge.get("wording", edge["relation"])), "cyan").append(concept)
    return line.append(f"  {path['score']:.2f}{_credit(path['edges'])}", "dim")


def _id(result: Result) -> list[tuple[str, object]]:
    return [("Id", result["id"])] if "id" in result else []


def paths(result: Result) -> Group:
    if "error" in result:
        return Group(grid(*_id(result), ("Failed", result["error"])))
    tree = Tree("Paths" if result["paths"] else "No path was found.")
    branches: dict[str, Tree] = {}
    for path in result["paths"]:
        entity = path["concepts"][-1]
        if entity not in branches:
            branches[entity] = tree.add(Text(entity, "bold"))
        branches[entity].add(_chain(path))
    entities = (
        (title, ", ".join(result[f"{title.lower()}_entities"]) or "none that the graph knows")
        for title in ("Question", "Image")
    )
    return Group(grid(*_id(result), *entities), tree)


def _steps(result: Result) -> Iterator[str]:
    """Each step of a state machine, with its heaviest words and its likeliest object."""
    for number, step in enumerate(result["traversal"] or (), 1):
        bar = max((each["weight"] for each in step["words"]), default=0) / 2
        words = " ".join(each["word"] for each in step["words"] if each["weight"] >= bar)
        shares = zip(step["objects"], (each["label"] for each in result["objects"]), strict=True)
        share, label = max(shares, default=(1, "nothing"))
        yield f'{number}. "{words}" leads to {label} ({share:.0%})'


def answer(result: Result) -> Group:
    rows = _id(result)
    if "error" in result:
        return Group(grid(*rows, ("Failed", result["error"])))
    if result["answer"] is None:
        seen = ", ".join(dict.fromkeys(each["label"] for each in result["objects"]))
        return Group(
            grid(*rows),
            f"I don't know. {result['reason']}" + (seen and f" In the picture: {seen}."),
        )
    others = (f"{each['answer']} ({each['confidence']:.0%})" for each in result["runners_up"])
    facts = (path["text"] + _credit(path["edges"]) for path in result["paths"])
    rows += [
        ("Answer", f"{result['answer']} ({result['confidence']:.0%})"),
        (
            "Because",
            "\n".join([*facts, *_steps(result)])
            or "A model saw or recalled it; no fact of the graph says so.",
        ),
    ]
    if (subject := result["subject"]) and subject["box"] and subject["name"] != result["answer"]:
        rows.append(("About", "{} at {:g},{:g},{:g},{:g}".format(subject["name"], *subject["box"])))
    if result["query"]:
        rows.append(("Read as", result["query"]["text"]))
    if result["runners_up"] or not result["query"]:
        rows.append(("Or", ", ".join(others) or "nothing else"))
    return Group(grid(*rows))


def explanation(result: Result) -> Group:
    parts: list[Group | Table] = [answer(result)] if "answer" in result else []
    if "references" in result:
        expected = ", ".join(dict.fromkeys(result["references"])) or "not public"
        score = "" if result["score"] is None else f" (the answer scores {result['score']:.0%})"
        parts = [grid(("Asked", result["question"]), ("Expected", expected + score)), *parts]
    return Group(*parts, f"Page: {result['file']}")


def pretraining(result: Result) -> Group:
    table = Table("Encoder", "Filtered MRR", "Hits@10", box=None)
    for name in ("graph_encoder", "text_only"):
        table.add_row(name.replace("_", " "), *(f"{value:.3f}" for value in result[name].values()))
    held_out = f"{result['held_out_edges']:,} held-out edges of {graph_size(result)}"
    return Group(held_out, table, f"Encoder: {result['encoder']}")


def serving(result: Result) -> str:
    return "Open {url} in a browser. The API has docs at {url}/docs. Ctrl+C stops it.".format(
        **result
    )


def status(result: Result) -> Table:
    graph = result["graph"]
    files = graph["files"] if graph else {}
    runs = (
        run["name"] + "".join(f"  {split} {value:.2f}" for split, value in run["accuracy"].items())
        for run in result["runs"]
    )
    largest = sorted(result["disk"].items(), key=lambda each: -each[1])
    sizes = (f"{decimal(size):>9}  {spoken(name)}" for name, size in largest if size)
    return grid(
        ("Workspace", result["home"]),
        ("Cache", result["cache"]),
        ("Store", result["store"]),
        (
            "Graph",
            f"{graph_size(graph)}, from {graph['source']}"
            if graph
            else "none; run `kgvqa ingest conceptnet`",
        ),
        ("Own facts", "\n".join(f"{name}: {n:,}" for name, n in files.items()) or "none"),
        (
            "Examples",
            f"of {result['example_things']:,} things" if result["example_things"] else "none",
        ),
        ("Data sets", "\n".join(map(_dataset_line, result["datasets"])) or "none"),
        ("Runs", "\n".join(runs) or "none"),
        ("Disk", "\n".join(sizes) or "nothing"),
    )


def pruned(result: Result) -> Group:
    verb = "Would free" if result["dry_run"] else "Freed"
    rows = ((decimal(e["bytes"]), "{path}: {reason}".format(**e)) for e in result["removed"])
    return Group(grid(*rows), f"{verb} {decimal(result['bytes'])}.")


def demo(result: Result) -> Group:
    parts: list[str | Group] = [
        f"Starter graph (model-written): {graph_size(result['graph'])}",
        f"Spreadsheet: {result['spreadsheet']}",
        f"Photo: {result['photo']}",
        f"Objects: {', '.join(result['objects'])}",
    ]
    for asked in result["questions"]:
        parts += [f"\n{asked['question']}", answer(asked)]
    return Group(*parts, "\nNext, with the real graph:", *(f"  {line}" for line in result["next"]))
