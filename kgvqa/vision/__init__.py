"""From pixels to a photo's objects, features and tags."""
