"""From the options of `kgvqa train` to a finished run."""
