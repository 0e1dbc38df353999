"""Where things are stored: the workspace's folders, its catalogue, and the caches."""
