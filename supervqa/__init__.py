"""Tensors to answers: the models, their training and the metrics."""
