"""What a workspace holds, and removing it."""
