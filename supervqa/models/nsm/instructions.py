"""The recurrent parts, which read a question and unroll it into steps."""

import torch
from torch import Tensor, nn


def last_state(states_BLD: Tensor, real_BL: Tensor) -> Tensor:
    """Padding comes after the words, so it never reaches this state."""
    last_B11 = (real_BL.sum(1) - 1).clamp(min=0)[:, None, None]
    return states_BLD.take_along_dim(last_B11, 1)[:, 0]


class Decoder(nn.Module):
    """Starts from the question's vector, and is given it again at every step."""

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def forward(self, question_BD: Tensor) -> Tensor:
        start_1BD = question_BD[None].contiguous()
        inputs_BND = question_BD[:, None].expand(-1, self.steps, -1)
        states_BND: Tensor = self.lstm(inputs_BND, (start_1BD, torch.zeros_like(start_1BD)))[0]
        return states_BND


class BothWays(nn.Module):
    """A bidirectional LSTM over padded words. Packing them would cost a CPU its fast kernels."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.forwards, self.backwards = (nn.LSTM(inputs, width, batch_first=True) for _ in "fb")

    def forward(self, words_BLX: Tensor, real_BL: Tensor) -> tuple[Tensor, Tensor]:
        """Each word's two states, and the two last states."""
        places_L = torch.arange(real_BL.shape[1], device=real_BL.device)
        mirror_BL1 = torch.where(real_BL, real_BL.sum(1, keepdim=True) - 1 - places_L, places_L)[
            ..., None
        ]
        ahead_BLD = self.forwards(words_BLX)[0]
        back_BLD = self.backwards(words_BLX.take_along_dim(mirror_BL1, 1))[0]
        ends = [last_state(each, real_BL) for each in (ahead_BLD, back_BLD)]
        return torch.cat([ahead_BLD, back_BLD.take_along_dim(mirror_BL1, 1)], -1), torch.cat(
            ends, -1
        )
