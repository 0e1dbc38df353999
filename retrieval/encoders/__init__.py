"""Texts, concepts and paths as vectors."""
