"""The graph: its relations, its Cypher and its stores."""
