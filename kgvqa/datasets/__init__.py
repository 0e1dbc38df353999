"""Data sets in a workspace: benchmarks, ingest, storage and splits."""
