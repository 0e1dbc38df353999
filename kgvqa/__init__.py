"""Visual question answering that draws on a knowledge graph and cites the facts it used."""
