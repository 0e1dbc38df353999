"""The Neural State Machine: Hudson and Manning, "Learning by Abstraction", arXiv 1907.03950.

Tensor names end in their shape: B questions, L words, N steps, D the model's width, A answers, and
the sizes of `supervqa.data.scene_graphs`.
"""
