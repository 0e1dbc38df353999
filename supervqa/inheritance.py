"""Starting a model from a trained run, whose answers and training questions were others."""

import torch
from torch import Tensor

from supervqa.answers import Vocabulary
from supervqa.errors import SuperVqaError
from supervqa.network import Network
from supervqa.run import Run
from supervqa.super.heads import EvidenceHead


@torch.no_grad()
def inherit(model: Network, vocabulary: Vocabulary, parent: Run) -> None:
    """`vocabulary` came after the parent's, and `model` has remembered its own training data."""
    slots_A = torch.tensor(vocabulary.slots_of(parent.vocabulary), dtype=torch.long)
    theirs: dict[str, Tensor] = dict(parent.model.cpu().named_parameters())
    for name, parameter in model.named_parameters():
        if name.endswith(("classify.weight", "classify.bias")) and name in theirs:
            if parameter.ndim > 1:
                parameter.zero_()
            inherited = theirs[name]
            parameter[slots_A[: len(inherited)]] = inherited
        elif name in theirs and theirs[name].shape == parameter.shape:
            parameter.copy_(theirs[name])
        else:
            raise SuperVqaError(
                f"These settings give the model another {name} than the run that it starts from. "
                "With --init, change only the training's settings."
            )
    if vocabulary.concepts:
        model.get_submodule("concepts").load_state_dict(
            parent.model.get_submodule("concepts").state_dict()
        )
    head, old_head = (getattr(each, "head", None) for each in (model, parent.model))
    if isinstance(head, EvidenceHead) and isinstance(old_head, EvidenceHead):
        head.weigher.precedents.extend(old_head.weigher.precedents, slots_A)
