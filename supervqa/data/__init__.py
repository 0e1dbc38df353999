"""What a model is given and should answer: examples, batches, vocabularies and their files."""
