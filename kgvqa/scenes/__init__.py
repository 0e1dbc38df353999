"""Scene graphs for the Neural State Machine: from pictures, to tensors, and to questions."""
