"""Questions and pictures as a model's tensors, the same in training, scoring and answering."""
