"""What is used of PyTorch Geometric."""

import torch

# PyTorch Geometric 2.8 calls torch.jit.script as it is imported, and torch 2.16 no longer has it.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda scripted: scripted  # type: ignore[attr-defined]

from torch_geometric.data import Batch, Data
from torch_geometric.nn import GATv2Conv
from torch_geometric.utils import scatter, softmax, to_dense_batch

__all__ = ["Batch", "Data", "GATv2Conv", "scatter", "softmax", "to_dense_batch"]
