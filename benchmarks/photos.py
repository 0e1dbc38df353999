"""Answers from pixels, beside each vision-language model alone.

The workspace must have ConceptNet, and RUN is one for OK-VQA. `speed` needs a quiet machine.
"""

import argparse
import csv
import json
import os
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.catalogue_data import Scores
from benchmarks.photo_questions import contains_an_answer, open_questions, score, with_photos
from kgvqa import Engine, Workspace, ingest_examples
from kgvqa.datasets.tasks import TASKS
from kgvqa.evaluation.pipeline_scores import MODEL_ALONE, answered
from kgvqa.graph.facts import ingest_facts
from kgvqa.graph.ingestion import ingest_conceptnet
from kgvqa.pretrained import model_files, model_names
from kgvqa.vlm.interface import Prompt
from kgvqa.vlm.local import LocalModel
from supervqa.hardware import best_device, best_dtype
from supervqa.metrics import calibration_error

BLIP = "Salesforce/blip-vqa-base"
VARIANTS = ["vlm + graph + run", "vlm + graph", "vlm", "run + graph", "graph", MODEL_ALONE]
SPLITS = {"okvqa": "val", "fvqa": "test0", "aokvqa": "val", "aokvqa-mc": "val"}
TIMED = 8


def by_blip(blip, question, file):
    prompt = Prompt(file, question.text)
    if question.choices:
        return max(zip(blip.score(prompt, question.choices), question.choices, strict=True))[1]
    return next(iter(blip.propose(prompt)))


def accuracy(data, run, name):
    asked, blip = with_photos(data, name, SPLITS[name]), LocalModel(BLIP, cache_texts=True)
    with Engine(run=run, cache_texts=True) as engine:
        variants = answered(engine, TASKS[name], asked, VARIANTS)
    for variant, answers in variants.items():
        scores = [score(x.answer, q) for x, (q, _) in zip(answers, asked, strict=True)]
        error = calibration_error([each.confidence for each in answers], scores)
        refused = sum(each.answer is None for each in answers)
        cited = sum(each.source == "conceptnet" for each in answers)
        print(
            f"{name}, {len(asked)} questions, {variant}: {100 * fmean(scores):.1f}, "
            f"calibration error {error:.3f}, {refused} refused, {cited} cited",
            flush=True,
        )
    alone = fmean(score(by_blip(blip, question, file), question) for question, file in asked)
    print(f"{name}, {BLIP} alone: {100 * alone:.1f}")


def everyday(data):
    with Engine(cache_texts=True) as engine:
        given = [(q, engine.ask(q.text, image=file).answer) for q, file in open_questions(data)]
    right = [contains_an_answer(answer, q) for q, answer in given if q.answers]
    refused = [answer is None for q, answer in given if not q.answers]
    print(f"everyday: {sum(right)} of {len(right)} right, {sum(refused)} of {len(refused)} refused")


def unseen(data):
    """The models alone, on one photo of each grocery. Neither has learnt from these photos."""
    with (data / "grocery" / "classes.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in (model_names.vlm(), BLIP):
        model, right = LocalModel(name, cache_texts=True), {"produce": [], "brand": []}
        for row in rows:
            photo = min((data / "grocery" / "test" / row["product"]).glob("*.jpg"))
            kind, question, word = (
                "produce",
                f"What {row['category'].lower().rstrip('s')} is this?",
                row["coarse_class"],
            )
            if row["category"] not in ("Fruit", "Vegetables"):
                kind, question, word = "brand", "What brand is this?", row["product"].split()[0]
            right[kind].append(
                word.lower() in next(iter(model.propose(Prompt(photo, question)))).lower()
            )
        print(name, {kind: f"{sum(each)} of {len(each)}" for kind, each in right.items()})


def tables(data):
    """The facilities' questions that have a photo, from the photo alone and with their labels."""
    folder = data / "facilities"
    rows = map(json.loads, (folder / "questions.jsonl").read_text().splitlines())
    rows = [row for row in rows if "image" in row]
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        ingest_conceptnet(workspace, str(data / "conceptnet" / "assertions-subset.csv.gz"))
        ingest_facts(workspace, folder / "facts.csv")
        with Engine(workspace, cache_texts=True) as engine:
            for has_labels in (False, True):
                results = []
                for row in rows:
                    labels = row["labels"] if has_labels else None
                    answer = engine.ask(row["question"], image=folder / row["image"], labels=labels)
                    results.append((row, answer.answers, answer.confidence))
                print(f"facilities, {'with' if has_labels else 'no'} labels:", Scores.of(results))


def plain_model(dtype=None):
    """The default model as transformers runs it, with no image splitting."""
    folder, device = model_files.folder_of(model_names.vlm()), best_device()
    processor = AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(
        folder, dtype=dtype or best_dtype(device)
    ).to(device)

    @torch.inference_mode()
    def ask(question, path):
        text = Prompt(path, question).instruction
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
        images = [Image.open(path).convert("RGB")]
        inputs = processor(text=prompt, images=images, return_tensors="pt")
        model.generate(**inputs.to(device), max_new_tokens=10, do_sample=False)

    return ask


def seconds(call, *arguments, **named):
    start = time.perf_counter()
    call(*arguments, **named)
    return time.perf_counter() - start


def speed(data):
    asked, ask_plainly, rows = with_photos(data, "okvqa", "val")[: 1 + TIMED], plain_model(), []
    products = sorted((data / "grocery" / "test").glob("*/*.jpg"))[::36]
    with tempfile.TemporaryDirectory() as home, Engine() as engine:
        ingest_facts(grocery := Workspace(Path(home)), data / "grocery" / "facts.csv")
        ingest_examples(data / "grocery" / "iconic", workspace=grocery)
        shop = Engine(grocery)
        for (question, file), product in zip(asked, products, strict=False):
            # Bytes after a JPEG's end change no pixel, but make it new to the caches.
            photo, own = (each.read_bytes() + os.urandom(8) for each in (file, product))
            rows.append(
                (
                    seconds(ask_plainly, question.text, file),
                    seconds(engine.ask, question.text, image=photo),
                    seconds(engine.ask, "Where might this have been taken?", image=photo),
                    seconds(shop.ask, "Where does this come from?", image=own),
                )
            )
    medians = map(median, zip(*rows[1:], strict=True))
    names = "the model alone", "a new photo", "a further question", "a fact about a known product"
    print(", ".join(f"{name} {each:.2f} s" for name, each in zip(names, medians, strict=True)))


if __name__ == "__main__":
    others = {each.__name__: each for each in (everyday, unseen, tables, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run")
    parser.add_argument("parts", nargs="+", choices=[*SPLITS, *others])
    chosen = parser.parse_args()
    for part in chosen.parts:
        others[part](chosen.data) if part in others else accuracy(chosen.data, chosen.run, part)
