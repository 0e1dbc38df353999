"""The tree of answers against brute force, and each kind of model against transformers itself."""

import itertools
import math

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.errors import UnavailableError
from kgvqa.pretrained import model_files, model_names
from kgvqa.pretrained.pytorch.smolvlm import TorchSmolVlm
from kgvqa.vlm.chat import ChatModel
from kgvqa.vlm.decoding import AnswerDecoder, AnswerTree
from kgvqa.vlm.interface import NEGLIGIBLE, Prompt
from kgvqa.vlm.local import LocalModel
from kgvqa.vlm.smolvlm import SmolVlm
from tests.support import CAT_PHOTO, CUP_PHOTO

LETTERS, DOT, STOP = "ab.", 2, 3
NEVER = torch.full([8], -99.0)


def toy_logits(seed, prefix):
    """The longer an answer, the likelier its end."""
    logits = torch.randn(4, generator=torch.Generator().manual_seed(hash((seed, *prefix)) % 2**31))
    return torch.cat([logits + torch.tensor([0, 0, 0, 4.0 * len(prefix) - 4]), NEVER])


def toy_probability(seed, tokens):
    steps = (toy_logits(seed, tokens[:n]).softmax(0)[token] for n, token in enumerate(tokens))
    return math.prod(map(float, steps))


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_the_tree_agrees_with_brute_force(seed):
    read = []

    def next_logits(prefixes):
        read.extend(prefixes)
        return torch.stack([toy_logits(seed, each) for each in prefixes]).numpy()

    def tokens_of(text):
        return tuple(map(LETTERS.index, text))

    decoder = AnswerDecoder(
        next_logits, [(STOP,), (DOT, STOP)], tokens_of, lambda x: "".join(LETTERS[n % 3] for n in x)
    )
    words = ["".join(x) for n in (1, 2, 3) for x in itertools.product("ab", repeat=n)]
    exact = {
        word: math.log(sum(toy_probability(seed, tokens_of(word) + end) for end in decoder.endings))
        for word in [*words, "a.b"]
    }
    tree = AnswerTree(decoder)

    assert next(iter(tree.best().values())) >= max(map(exact.get, words)) - 1e-4
    expected = [max(each, NEGLIGIBLE) for each in exact.values()]
    assert tree.log_probabilities(list(exact)) == pytest.approx(expected, abs=1e-4)
    assert len(read) == len(set(read))

    told = AnswerTree(decoder)
    assert told.best(words) == pytest.approx(tree.best())
    read.clear()
    assert told.log_probabilities(words) == pytest.approx(expected[:-1], abs=1e-4)
    assert read == []


@pytest.fixture
def tiny_blip(tmp_path):
    """With random weights, so that only the arithmetic is tested."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BlipConfig(
        text_config=sizes | {"encoder_hidden_size": 16, "initializer_range": 0.5},
        vision_config=sizes | {"image_size": 32, "initializer_range": 0.5},
    )
    words = transformers.AutoTokenizer.from_pretrained(
        model_files.folder_of(model_names.text_model())
    )
    pixels = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.BlipProcessor(pixels, words)
    model = transformers.BlipForQuestionAnswering(config).eval()
    model.text_decoder.cls.predictions.bias.data[[102, *words.encode("cat cup tea")[1:-1]]] = 12
    for each in (processor, model):
        each.save_pretrained(tmp_path / "blip")
    return tmp_path / "blip", processor, model


@torch.inference_mode()
def test_blip_scores_as_its_own_loss_does(tiny_blip):
    folder, processor, model = tiny_blip
    prompt, answers = Prompt(CAT_PHOTO, "What is this?"), ["cat", "tea cup"]
    inputs, expected = processor(prompt.image(), prompt.question, return_tensors="pt"), []
    for answer in answers:
        labels = processor(text=answer, return_tensors="pt")["input_ids"]
        labels[0, 0] = model.decoder_start_token_id
        expected.append(-float(model(**inputs, labels=labels).loss) * (labels.shape[1] - 1))

    assert min(expected) > NEGLIGIBLE
    assert LocalModel(str(folder)).score(prompt, answers) == pytest.approx(expected, abs=0.02)


def test_a_photo_is_encoded_once_and_a_kept_answer_loads_nothing(tiny_blip, monkeypatch):
    folder, encoded, image = str(tiny_blip[0]), [], Prompt.image
    monkeypatch.setattr(Prompt, "image", lambda self: encoded.append(self.box) or image(self))
    photo, box = CUP_PHOTO.read_bytes() + b"new", (0, 0, 0.5, 0.5)
    prompts = [Prompt(photo, "What?"), Prompt(photo, "Why?"), Prompt(photo, "What?", box)]

    answers = [LocalModel(folder, cache_texts=True).propose(each) for each in prompts]

    assert encoded == [None, box]
    monkeypatch.setattr(model_files, "folder_of", pytest.fail)
    assert [LocalModel(folder, cache_texts=True).propose(each) for each in prompts] == answers


def test_a_model_that_cannot_answer_is_named_with_the_remedy():
    with pytest.raises(UnavailableError, match=r"MiniLM.* could not be loaded.* set KGVQA_VLM"):
        LocalModel(model_names.shown(model_names.text_model())).propose(
            Prompt(CAT_PHOTO, "What is this?")
        )


@torch.inference_mode()
def test_smolvlm_answers_and_scores_as_transformers_does(with_vlm):
    processor = transformers.AutoProcessor.from_pretrained(with_vlm, do_image_splitting=False)
    model = transformers.AutoModelForImageTextToText.from_pretrained(with_vlm, dtype=torch.float32)
    prompt, answers = Prompt(CAT_PHOTO, "What animal is this?"), ["kitten", "tabby cat", "dog"]
    content = [{"type": "image"}, {"type": "text", "text": prompt.instruction}]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    inputs = processor(text=chat, images=[prompt.image()], return_tensors="pt")
    written = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0]
    network = SmolVlm(TorchSmolVlm(processor, model))
    encoded = network.encode(prompt.image())

    tree = AnswerTree(network.decoder(encoded, prompt))
    one_by_one = AnswerTree(ChatModel(processor, model).decoder({}, prompt))

    said = processor.decode(written[inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert next(iter(tree.best())) == said.strip(" .") == "Cat"
    expected = one_by_one.log_probabilities(answers)
    assert min(expected[:2]) > NEGLIGIBLE
    assert tree.log_probabilities(answers) == pytest.approx(expected, abs=0.01)
    marked = prompt._replace(question="What animal is this?<image><end_of_utterance>")
    assert AnswerTree(network.decoder(encoded, marked)).best()
