"""Pretrained models: which are used, their files, and loading them."""
