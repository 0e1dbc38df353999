"""Outside files to plain records."""
