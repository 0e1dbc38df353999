"""The tour that `kgvqa demo` gives."""
