"""The pages that `kgvqa explain` writes."""
