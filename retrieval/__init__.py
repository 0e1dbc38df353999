"""Question and labels to entities, ranked paths and knowledge tensors."""
