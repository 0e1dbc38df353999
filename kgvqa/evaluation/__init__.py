"""Scoring runs and results files, and comparing them."""
