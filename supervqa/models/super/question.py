"""The question encoder: a GRU, one self-attention layer and a weight for each word [1]."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from supervqa.config import SuperConfig
from supervqa.models.masking import masked_softmax, mean_weights, zero_padding


class EncodedQuestion(NamedTuple):
    words_BLD: Tensor
    real_BL: Tensor
    pooled_B1D: Tensor


class QuestionEncoder(nn.Module):
    def __init__(self, config: SuperConfig, word_width: int) -> None:
        super().__init__()
        self.pooling = config.question_pooling
        self.gru = nn.GRU(word_width, config.width, batch_first=True)
        self.attention = nn.MultiheadAttention(config.width, config.heads, batch_first=True)
        self.norm = nn.LayerNorm(config.width) if config.question_residual else None
        self.word_weight = nn.Linear(config.width, 1, bias=False)

    def start_from(self, words_DE: Tensor) -> None:
        """The GRU's candidate state starts as the word itself."""
        weights = dict(self.gru.named_parameters())
        weights["weight_ih_l0"][-len(words_DE) :] = words_DE
        weights["weight_hh_l0"].mul_(0.5)

    def forward(self, vectors_BLE: Tensor, real_BL: Tensor) -> EncodedQuestion:
        states_BLD = self.gru(zero_padding(vectors_BLE, real_BL))[0]
        # The first word stays visible, or a question with none would attend to nothing.
        hidden_BL = ~real_BL & (torch.arange(real_BL.shape[1], device=real_BL.device) > 0)
        attended_BLD = self.attention(
            states_BLD, states_BLD, states_BLD, key_padding_mask=hidden_BL, need_weights=False
        )[0]
        states_BLD = self.norm(states_BLD + attended_BLD) if self.norm else attended_BLD
        weights_BL = masked_softmax(self.word_weight(states_BLD)[..., 0], real_BL)
        words_BLD = weights_BL[..., None] * states_BLD
        if self.pooling == "sum":
            return EncodedQuestion(words_BLD, real_BL, words_BLD.sum(1, keepdim=True))
        return EncodedQuestion(
            words_BLD, real_BL, mean_weights(real_BL, words_BLD.dtype) @ words_BLD
        )
