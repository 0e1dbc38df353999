"""SUPER typed from the paper's equations: one question at a time, no padding, nothing folded.

It borrows the weights of the model under test, and none of its code.
"""

import torch
from torch.nn import functional as F


def gru(x_LE, w):
    state, states = torch.zeros(w["question.gru.weight_hh_l0"].shape[1], dtype=x_LE.dtype), []
    for x in x_LE:
        xr, xz, xn = (w["question.gru.weight_ih_l0"] @ x + w["question.gru.bias_ih_l0"]).chunk(3)
        hr, hz, hn = (w["question.gru.weight_hh_l0"] @ state + w["question.gru.bias_hh_l0"]).chunk(
            3
        )
        r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
        state = (1 - z) * (xn + r * hn).tanh() + z * state
        states.append(state)
    return torch.stack(states)


def self_attention(x_LD, w, heads):
    name = "question.attention"
    parts = F.linear(x_LD, w[f"{name}.in_proj_weight"], w[f"{name}.in_proj_bias"]).chunk(3, -1)
    each = zip(*(part.chunk(heads, -1) for part in parts), strict=True)
    joined = torch.cat([(q @ k.T / q.shape[1] ** 0.5).softmax(-1) @ v for q, k, v in each], -1)
    return F.linear(joined, w[f"{name}.out_proj.weight"], w[f"{name}.out_proj.bias"])


def norm(X):
    deviation = (X.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()
    return (X - X.mean(-1, keepdim=True)) / deviation


def literal_logits(w, settings, features, words, question, paths):
    def W(name, X):
        return F.linear(X, w[f"{name}.weight"], w.get(f"{name}.bias"))

    def scores(module, X, Y):
        product = W(f"layer.{module}.affinity.query", X) @ W(f"layer.{module}.affinity.key", Y).T
        return product / settings.width**0.5 if settings.scaled_attention else product

    def modulate(module, X, signal):  # [13]
        a, eta = (W(f"layer.{module}.{part}", signal).sigmoid() for part in ("scale", "shift"))
        return a * norm(X) + eta

    def focal(X):  # [11, 12]
        D = scores("focal", X, X)
        sums = F.pad(D.sum(0), (0, settings.regions - len(X)))
        g = W("layer.focal.importance", sums).sigmoid()[: len(X)]
        return D.softmax(-1) @ (g[:, None] * X)

    def knowledge(X):  # [15]
        Kv = scores("knowledge", X, K).softmax(-1) @ K
        g = (W("layer.knowledge.gate_region", X) - W("layer.knowledge.gate_path", Kv)).sigmoid()
        return g * Kv + (1 - g) * X

    E = words.shape[1]
    V = W("regions", torch.cat([features[:, :E] * E**0.5, features[:, E:]], 1))
    states = gru((words / 2 + question if settings.words_in_context else words) * E**0.5, w)
    Q_hat = self_attention(states, w, settings.heads)
    if settings.question_residual:
        Q_hat = norm(states + Q_hat) * w["question.norm.weight"] + w["question.norm.bias"]
    Q = W("question.word_weight", Q_hat).softmax(0) * Q_hat  # [1]
    q = Q.sum(0) if settings.question_pooling == "sum" else Q.mean(0)
    every = {
        "focal_context": focal,
        "identity": lambda X: X,
        "global_reduction": lambda X: modulate("reduction", X, q.expand_as(X)),
        "local_semantic": lambda X: modulate(
            "semantic", X, scores("semantic", X, Q).softmax(-1) @ Q
        ),  # [14]
    }
    R = [module for name, module in every.items() if getattr(settings, name)]
    if settings.paths and settings.knowledge and settings.iterations:
        K = W("paths", paths * E**0.5)
        R.append(knowledge)

    M = len(R)
    Vs, b, U = [V] * M, torch.zeros(M, len(V)), q.expand_as(V) if settings.iterations else V
    for _ in range(settings.iterations):
        g = torch.ones(M, M, dtype=V.dtype)
        if settings.router == "learned":
            g = [W(f"layer.routers.{m}", Vs[m].mean(0)).sigmoid() for m in range(M)]  # [2]
        g = [each * 2 / M for each in g] if settings.normalised_gates else g
        Vs = [sum(g[m][j] * R[m](Vs[m]) for m in range(M)) for j in range(M)]  # [3, 4]
        squares = torch.stack([(each * U).square().sum(-1) for each in Vs])
        squares = squares / settings.width if settings.scaled_agreement else squares
        b = b + settings.gating * squares / (1 + squares)  # [6]
        c = b.softmax(1 if settings.agreement_over == "regions" else 0)
        H = sum(c[j][:, None] * Vs[j] for j in range(M))  # [5]
        if not settings.memory:
            U = H
            continue
        z_u, z_r = W("layer.update", H - U).sigmoid(), W("layer.reset", H - U).sigmoid()  # [8]
        U = (1 - z_u) * U + z_u * (W("layer.recall", z_r * U) + W("layer.absorb", H))  # [7]
    return W("head.classify", W("from_memory", U.mean(0)) + W("from_question", q))  # [16]
