"""The whole `kgvqa ingest conceptnet` command beside the usual ways to load a dump, as JSON.

The embedded store is compared with networkx's load. Neo4j is compared with that load followed by
UNWIND ... MERGE in batches of 10,000 over a uniqueness constraint, and with the MERGE alone. Each
side gets a new server.
"""

import os
import time
from pathlib import Path

from benchmarks import common
from ingest.conceptnet import read_dump

BATCH = 10_000


def merge_seconds(server, tables):
    start = time.perf_counter()
    server.run("CREATE CONSTRAINT FOR (c:Concept) REQUIRE c.name IS UNIQUE")
    for part in tables.concepts.iter_slices(BATCH):
        cypher = "UNWIND $names AS name MERGE (:Concept {name: name})"
        server.run(cypher, names=part["name"].to_list())
    for (relation,), edges in tables.edges.group_by("relation", maintain_order=True):
        cypher = f"""UNWIND $rows AS row
            MATCH (h:Concept {{name: row.head}}) MATCH (t:Concept {{name: row.tail}})
            MERGE (h)-[x:{relation}]->(t) SET x.weight = row.weight"""
        for part in edges.drop("relation").iter_slices(BATCH):
            server.run(cypher, rows=part.to_dicts())
    return time.perf_counter() - start


def main():
    chosen = common.options(__doc__, questions=False).parse_args()
    figures = {}
    for store in common.stores(chosen):
        with common.empty_store(store) as server:
            seconds, memory, _ = common.ingest(chosen.dump)
            figures[store] = {"seconds": seconds, "peak_gb": memory}
            if server:
                figures[store]["seconds_to_replace"] = common.ingest(chosen.dump)[0]
                files = (server.home / "data" / "databases" / "neo4j").rglob("*")
                figures[store]["store_gb"] = sum(file.stat().st_size for file in files) / 1e9
    load = common.baseline("networkx", chosen.dump, os.devnull)["load_seconds"]
    figures["embedded"] |= {
        "networkx_seconds": load,
        "speedup": load / figures["embedded"]["seconds"],
    }
    if chosen.neo4j:
        tables = read_dump(Path(chosen.dump)).tables
        with common.fresh_neo4j() as server:
            merge = merge_seconds(server, tables)
        seconds = figures["neo4j"]["seconds"]
        figures["neo4j"] |= {
            "merge_seconds": merge,
            "speedup": (load + merge) / seconds,
            "speedup_over_merge_alone": merge / seconds,
        }
    common.report(figures)


if __name__ == "__main__":
    main()
