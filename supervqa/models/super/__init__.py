"""SUPER: Han et al., "Semantic-aware Modular Capsule Routing for VQA", arXiv 2207.10404.

Numbers in brackets are the paper's equations. Tensor names end in their shape: B batch,
N regions, L words, K paths, M modules, D model width, E text vector width, A answers.

Where the paper has only one sound reading: W_z of [7] is not W_r, and W_u of [16] is not that of
[8]. In the layer only [13] and [14] have biases, and their sigma is a standard deviation. W_3 is
N by N, so regions are sorted by confidence. Padding is masked everywhere.
"""
