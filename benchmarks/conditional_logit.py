"""A linear score for each of several choices, fitted so that the right ones are likely."""

import torch
from torch.nn.utils.rnn import pad_sequence


def fit(cases, penalty):
    """Each case has a row of features for each choice, and whether each is right."""
    features_BCF = pad_sequence([torch.as_tensor(x, dtype=torch.float32) for x, _ in cases], True)
    is_right_BC = pad_sequence([torch.tensor(x) for _, x in cases], True)
    is_real_BC = pad_sequence([torch.ones(len(x), dtype=bool) for _, x in cases], True)
    weights_F = torch.zeros(features_BCF.shape[-1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights_F], max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        scores_BC = (features_BCF @ weights_F).masked_fill(~is_real_BC, -1e4).log_softmax(1)
        right_B = scores_BC.masked_fill(~is_right_BC, -1e4).logsumexp(1)
        value = (torch.as_tensor(penalty) * weights_F.square()).sum() - right_B.mean()
        optimiser.zero_grad()
        value.backward()
        return value

    optimiser.step(loss)
    return weights_F.detach().numpy()
