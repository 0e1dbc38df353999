"""Benchmarks in their official layouts: one small reader each."""
