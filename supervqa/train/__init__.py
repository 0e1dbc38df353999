"""Training: the loop, its batches, several processes, and starting from a trained run."""
