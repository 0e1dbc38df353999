"""The default models on a CPU: ONNX Runtime, int8 matrix products, and no PyTorch.

Each network is written out from its published weights, which takes seconds. Exporting them all
from PyTorch would take minutes.
"""
