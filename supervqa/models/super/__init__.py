"""SUPER: Han et al., "Semantic-aware Modular Capsule Routing for VQA", arXiv 2207.10404.

Numbers in brackets are the paper's equations. Tensor names end in their shape: B batch,
N regions, L words, K paths, M modules, D model width, E text vector width, A answers.
"""
