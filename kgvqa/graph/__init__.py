"""Filling a workspace's graph, and pretraining its path encoder."""
