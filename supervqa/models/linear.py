"""The matrix product that most of a training step is spent in."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDE_CPU = torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(x_BND: Tensor, weight_OD: Tensor) -> Tensor:
    # On a CPU, torch gives float32 products to MKL and convolutions to oneDNN, which is twice as
    # fast on AMD processors with AVX-512. A 1x1 convolution is the same product.
    if not (x_BND.is_cpu and _WIDE_CPU) or torch.is_autocast_enabled("cpu"):
        return F.linear(x_BND, weight_OD)
    image_1DX1 = x_BND.reshape(1, -1, 1, x_BND.shape[-1]).permute(0, 3, 1, 2)
    product_1OX1 = F.conv2d(image_1DX1, weight_OD[..., None, None])
    return product_1OX1.permute(0, 2, 3, 1).reshape(*x_BND.shape[:-1], -1)


class Projection(nn.Linear):
    """A linear map with no bias."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight)
