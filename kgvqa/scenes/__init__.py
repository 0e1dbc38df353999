"""Scene graphs for the Neural State Machine: parsed from pictures, and turned into questions."""
