"""The NSM of the `default` preset, which can do what the published equations cannot.

A step keeps, follows or drops the last distribution, and then narrows it. Edges are walked both
ways. How much each step found reaches the answer, and so do the concepts of the last nodes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import NsmConfig, Shapes
from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.data.scene_graphs import SceneBatch
from supervqa.models.base import Scores
from supervqa.models.masking import masked_softmax
from supervqa.models.nsm.base import Nsm, uniform
from supervqa.models.nsm.concepts import expected
from supervqa.models.nsm.geometric import scatter, softmax
from supervqa.models.nsm.instructions import BothWays, Decoder

_MATCH_GAIN, _EDGE_GAIN, _ANSWER_GAIN = 8, 4, 4
_FAINTEST_PATH, _FAINTEST_ANSWER = 1e-3, 1e-2
_GEOMETRY, _FINDINGS, _MEMORY = 5, 5, 48


def _sameness(words_WV: Tensor, texts_IV: Tensor) -> Tensor:
    """1 for the same text, much for its plural or a synonym, and little for mere kin."""
    return (words_WV @ texts_IV.T).float().relu() ** 4


def _geometry(boxes_S4: Tensor) -> Tensor:
    first_S2, last_S2 = boxes_S4.split(2, 1)
    sides_S2 = last_S2 - first_S2
    size_S1 = sides_S2.prod(1, keepdim=True).sqrt()
    return 2 * torch.cat([(first_S2 + last_S2 - 1) * (size_S1 > 0), sides_S2, size_S1], 1)


class GroundedNsm(Nsm):
    def __init__(self, config: NsmConfig, shapes: Shapes) -> None:
        super().__init__(config, shapes)
        width, steps = config.width, config.steps
        self.matcher = _Matcher(config)
        self.encoder = BothWays(width + 3, width)
        self.in_context, self.question = (nn.Linear(2 * width, width) for _ in "wq")
        self.properties = nn.Embedding(shapes.properties, width)
        self.state, self.placed = nn.Linear(width, width), nn.Linear(_GEOMETRY, width)
        self.remembered = nn.Linear(width, _MEMORY)
        self.walk = _Walk(config) if steps else None
        views = max(1, steps)
        self.answer = _Answer(config, shapes, views * (_MEMORY + _FINDINGS) + _MEMORY)

    def remember(self, examples: Examples, targets: Targets) -> None:
        super().remember(examples, targets)
        self.answer.texts_AV.copy_(targets.answers_AE)

    def scores(self, batch: Batch) -> Scores:
        assert batch.scenes
        scenes, real_BL = batch.scenes, batch.real_words_BL
        B, graph_S = len(real_BL), scenes.graph_S
        terms_UD, words_BLD = self.concepts.terms(scenes), self.concepts.words(scenes)
        nodes_SL2, edges_JL = self.matcher(
            scenes, terms_UD, self.concepts.narrowed(scenes.words_WV)
        )
        found_BL2 = scatter(nodes_SL2, graph_S, dim_size=B, reduce="max")
        linked_BL = scatter(edges_JL, scenes.graph_J, dim_size=B, reduce="max")
        inputs = self.dropout(words_BLD), 2 * found_BL2, 2 * linked_BL[..., None]
        # Cast here: if autocast does it, the LSTM picks a kernel that not every CPU has.
        states_BLD, ends_BD = self.encoder(torch.cat(inputs, -1).to(words_BLD.dtype), real_BL)
        context_BLD = self.in_context(states_BLD) + words_BLD
        question_BD = self.question(ends_BD)

        typed_UD = (
            self.state(terms_UD) + self.properties(scenes.property_U) * self.config.concepts / 4
        )
        geometry_SG = _geometry(scenes.boxes_S4)
        states_SD = expected(scenes.terms_SP, scenes.shares_SP, typed_UD) + self.placed(geometry_SG)
        states_SD = self.dropout(states_SD)
        visits = [uniform(scenes, B)]
        attention_BNL, found_BN2 = real_BL[:, :0, None].float(), question_BD.new_zeros(B, 1, 2)
        if self.walk:
            matches = nodes_SL2, edges_JL
            visits, attention_BNL, found_BN2 = self.walk(
                scenes, visits[0], question_BD, context_BLD, real_BL, states_SD, terms_UD, matches
            )

        visits_SN = torch.stack(visits[1:] or visits, 1)
        known_SX = torch.cat([self.remembered(states_SD).tanh(), 2 * geometry_SG[:, :2]], 1)
        seen_BNX = scatter(visits_SN[..., None] * known_SX[:, None], graph_S, dim_size=B)
        focus_BN = scatter(visits_SN.square(), graph_S, dim_size=B)
        alike_BX = seen_BNX[:, -2:, :_MEMORY].prod(1)
        findings = seen_BNX.flatten(1), found_BN2.flatten(1), focus_BN, alike_BX
        logits_BA = self.answer(
            scenes, question_BD, context_BLD, real_BL, torch.cat(findings, 1), visits[-1]
        )
        return self.traced(logits_BA, attention_BNL, visits, scenes)


class _Matcher(nn.Module):
    """How well each word describes each node, by name and by attribute, and each kind of edge."""

    def __init__(self, config: NsmConfig) -> None:
        super().__init__()
        self.config = config
        # What is learnt here is that "furniture" describes a chair.
        self.word, self.term = (nn.Linear(config.width, config.width, bias=False) for _ in "wt")

    def forward(
        self, scenes: SceneBatch, terms_UD: Tensor, words_WD: Tensor
    ) -> tuple[Tensor, Tensor]:
        matches_WU = (self.word(words_WD) @ self.term(terms_UD).T).float().tanh()
        if self.config.concepts:
            matches_WU = matches_WU + _sameness(scenes.words_WV, scenes.terms_UV)

        def looked_up(graph_I: Tensor, terms_IK: Tensor) -> Tensor:
            places_ILK = scenes.word_BL[graph_I, :, None] * len(terms_UD) + terms_IK[:, None]
            return torch.gather(matches_WU.flatten(), 0, places_ILK.flatten()).view_as(places_ILK)

        is_name_SP = scenes.property_U[scenes.terms_SP] == 0
        shares_SP2 = torch.stack([is_name_SP, ~is_name_SP], -1) * scenes.shares_SP[..., None]
        nodes_SL2 = (looked_up(scenes.graph_S, scenes.terms_SP) @ shares_SP2).float()
        edges_JL = (looked_up(scenes.graph_J, scenes.terms_JK) * scenes.shares_JK[:, None]).sum(-1)
        return nodes_SL2, edges_JL * self.config.relations


class _Walk(nn.Module):
    """Each instruction attends to the words twice: for what to find, and for what to follow."""

    def __init__(self, config: NsmConfig) -> None:
        super().__init__()
        width = config.width
        self.has_relations = config.relations
        self.decoder = Decoder(width, config.steps)
        self.turns_ND = nn.Parameter(torch.randn(config.steps, width) / 2)
        self.probes = nn.Linear(width, 2 * width)
        self.word_gains = nn.Linear(width, 4)
        self.wanted = nn.Linear(2 * width, width)
        self.followed = nn.Linear(2 * width, 2 * width + 2)
        self.moves = nn.Linear(3 * width, 3)
        # A step that starts afresh leaves the earlier ones without a gradient, so few do at first.
        self.leanings_3 = nn.Buffer(torch.tensor([0.0, 0.0, -3.0]), persistent=False)

    def forward(
        self,
        scenes: SceneBatch,
        start_S: Tensor,
        question_BD: Tensor,
        context_BLD: Tensor,
        real_BL: Tensor,
        states_SD: Tensor,
        terms_UD: Tensor,
        matches: tuple[Tensor, Tensor],
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """The distributions, the words of each step, and how much each step found."""
        (B, D), graph_S, graph_J = question_BD.shape, scenes.graph_S, scenes.graph_J
        turns_BND = self.decoder(question_BD) + self.turns_ND
        to_find_BNL, to_follow_BNL = (
            masked_softmax((probes_BND @ context_BLD.mT).float() * 2 / D**0.5, real_BL[:, None])
            for probes_BND in self.probes(turns_BND).chunk(2, -1)
        )
        find_BND, follow_BND = to_find_BNL @ context_BLD, to_follow_BNL @ context_BLD
        # A gain below zero is how "not" works, and the two gains of an edge choose its direction.
        node_gains_BL2, edge_gains_BL2 = (1 + self.word_gains(context_BLD).float()).chunk(2, -1)
        wanted_BND = self.wanted(torch.cat([turns_BND, find_BND], -1))
        named_SL = (matches[0] * node_gains_BL2[graph_S]).sum(-1)
        fits_SN = _MATCH_GAIN * _dots(to_find_BNL, graph_S, named_SL)
        fits_SN = fits_SN + _dots(wanted_BND, graph_S, states_SD) / D**0.5

        followed_BNX = self.followed(torch.cat([turns_BND, follow_BND], -1))
        open_BN2 = followed_BNX[..., -2:].float()
        relations_JD = expected(scenes.terms_JK, scenes.shares_JK, terms_UD)
        ways = [
            _dots(followed_BNX[..., way * D : (way + 1) * D], graph_J, relations_JD)
            + _EDGE_GAIN
            * _dots(to_follow_BNL * edge_gains_BL2[:, None, :, way], graph_J, matches[1])
            for way in (0, 1)
        ]
        open_JN2 = (torch.stack(ways, -1) + open_BN2[graph_J] - 2).sigmoid()
        open_NE = torch.cat(open_JN2[scenes.kind_E].unbind(-1)).T
        sources_E, targets_E = torch.cat([scenes.ends_2E, scenes.ends_2E.flip(0)], 1)
        moves_BN3 = self.moves(torch.cat([turns_BND, find_BND, follow_BND], -1)).float()
        moves_BN3 = (moves_BN3 + self.leanings_3).softmax(-1)

        visits, findings = [start_S], []
        for open_E, moves_S3, fits_S in zip(
            open_NE, moves_BN3[graph_S].unbind(1), fits_SN.T, strict=True
        ):
            flow_S = (1 - visits[-1]) * start_S
            if self.has_relations:
                flow_S = scatter(visits[-1][sources_E] * open_E, targets_E, dim_size=len(start_S))
            reach_S = (moves_S3 * torch.stack([flow_S, visits[-1], start_S], 1)).sum(1)
            logits_S = fits_S + (reach_S + _FAINTEST_PATH * start_S).log()
            visits.append(softmax(logits_S, graph_S, num_nodes=B))
            findings.append(
                visits[-1][:, None] * torch.stack([fits_S / 4, (flow_S + 0.01).log() / 2], 1)
            )
        found_BN2 = scatter(torch.stack(findings, 1), graph_S, dim_size=B)
        following_BN1 = moves_BN3[..., :1] / 2
        return visits, torch.lerp(to_find_BNL, to_follow_BNL, following_BN1), found_BN2


def _dots(queries_BNX: Tensor, graph_I: Tensor, items_IX: Tensor) -> Tensor:
    """[I, N]: each item with each of its graph's queries."""
    return (queries_BNX.index_select(0, graph_I) * items_IX[:, None]).sum(-1).float()


class _Answer(nn.Module):
    """An answer gains by being a concept of the last nodes, in the picture, or in the question."""

    def __init__(self, config: NsmConfig, shapes: Shapes, findings: int) -> None:
        super().__init__()
        width, self.has_concepts = config.width, config.concepts
        self.texts_AV = nn.Buffer(torch.zeros(shapes.answers, shapes.text_width))
        self.findings, self.gate = nn.Linear(findings, 2 * width), nn.Linear(width, 2 * width)
        self.hidden = nn.Sequential(
            nn.Linear(3 * width, 2 * width), nn.GELU(), nn.Dropout(config.dropout)
        )
        self.classify = nn.Linear(2 * width, shapes.answers, bias=False)
        self.describe = nn.Linear(2 * width, shapes.text_width)
        self.reading = nn.Linear(2 * width, shapes.properties + 2)
        self.mentions = nn.Linear(width, 1)

    def forward(
        self,
        scenes: SceneBatch,
        question_BD: Tensor,
        context_BLD: Tensor,
        real_BL: Tensor,
        findings_BX: Tensor,
        visits_S: Tensor,
    ) -> Tensor:
        B, A = len(question_BD), len(self.texts_AV)
        asked_BH = self.findings(findings_BX) * (1 + self.gate(question_BD))
        hidden_BH = self.hidden(torch.cat([question_BD, asked_BH], 1))
        named_BA = self.classify(hidden_BH) + self.describe(hidden_BH) @ self.texts_AV.T
        gains_BL = _ANSWER_GAIN * self.mentions(context_BLD)[..., 0].float() * real_BL
        gains_BW = gains_BL.new_zeros(B, len(scenes.words_WV)).scatter_add(
            1, scenes.word_BL, gains_BL
        )
        logits_BA: Tensor = named_BA.float() + gains_BW @ _sameness(scenes.words_WV, self.texts_AV)
        if not self.has_concepts:
            return logits_BA

        reading_BX = self.reading(hidden_BH).float()
        owner_S1, answer_SP = scenes.graph_S[:, None], scenes.answer_U[scenes.terms_SP]
        shares_SP = scenes.shares_SP * (answer_SP >= 0)
        read_SP = reading_BX[owner_S1, 2 + scenes.property_U[scenes.terms_SP]].sigmoid() * shares_SP
        places_I = (owner_S1 * A + answer_SP.clamp(min=0)).flatten()
        here_BA, present_BA = (
            scatter(each_SP.flatten(), places_I, dim_size=B * A).view(B, A)
            for each_SP in (visits_S[:, None] * read_SP, shares_SP)
        )
        trust_B1, presence_B1 = 1 + F.softplus(reading_BX[:, :1]), reading_BX[:, 1:2]
        copied_BA = trust_B1 * (here_BA / _FAINTEST_ANSWER).log1p()
        return torch.addcmul(logits_BA + copied_BA, presence_B1, present_BA.clamp(max=1))
