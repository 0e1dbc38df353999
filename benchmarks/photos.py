"""Answers from pixels alone, beside a small vision-language model: accuracy and warm latency.

python -m benchmarks.photos OKVQA_FOLDER [RUN ...]

It uses the workspace's graph, and OK-VQA's val questions that have a picture in the folder.
Evidence alone is always measured. The two sides take turns, one question at a time.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.common import report
from kgvqa import Engine
from kgvqa.datasets.tasks import TASKS
from kgvqa.workspace.layout import user_cache
from supervqa.hardware import best_device, best_dtype
from supervqa.metrics import calibration_error, normalise_vqa, singular

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"
TIMED = 100


def peer():
    device = best_device()
    processor = AutoProcessor.from_pretrained(PEER, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(PEER, dtype=best_dtype(device)).to(device)

    @torch.inference_mode()
    def ask(question, path):
        text = f"{question}\nGive a very brief answer."
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
        inputs = processor(
            text=prompt, images=[Image.open(path).convert("RGB")], return_tensors="pt"
        )
        tokens = model.generate(**inputs.to(device), max_new_tokens=10, do_sample=False)
        return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    return ask


def score(answer, question):
    """VQA accuracy, where either spelling of a reference counts, as do plurals."""
    given = singular(normalise_vqa(answer or ""))
    spellings = zip(question.answers, question.written_answers, strict=True)
    matches = sum(given in (singular(normalise_vqa(x)) for x in both) for both in spellings)
    return min(1, 0.3 * matches)


def timed(call, *arguments, **named):
    start = time.perf_counter()
    return call(*arguments, **named), 1000 * (time.perf_counter() - start)


def main(folder, *runs):
    reader, folders = TASKS["okvqa"].reader, [Path(folder)]
    questions = reader.questions(folders)
    files = reader.image_files(folders, {question.image for question in questions})
    asked = [q for q in questions if "val" in q.splits and q.image in files]
    first, *others = (q for q in questions if "train" in q.splits and q.image in files)
    engines = {run or "evidence alone": Engine(run=run) for run in (*runs, None)}
    for engine in engines.values():
        engine.warm_up()
        engine.ask(first.text, image=files[first.image])
    ask_peer = peer()
    ask_peer(first.text, files[first.image])

    scores = defaultdict(lambda: defaultdict(list))
    confidences = defaultdict(list)
    times = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as cache:
        shutil.copytree(user_cache() / "words", f"{cache}/words")
        os.environ["KGVQA_CACHE"] = cache
        for count, question in enumerate(asked):
            path, answers = files[question.image], {}
            answers[PEER], spent = timed(ask_peer, question.text, path)
            times[PEER]["new_photo_ms"].append(spent)
            for number, (name, engine) in enumerate(engines.items()):
                # Bytes after a JPEG's end change no pixel, but make it new to the cache.
                photo = path.read_bytes() + bytes(number if count < TIMED else 0)
                answer, spent = timed(engine.ask, question.text, image=photo)
                answers[name] = answer.answer
                confidences[name].append(answer.confidence)
                if count < TIMED:
                    times[name]["new_photo_ms"].append(spent)
                    further = timed(engine.ask, others[count].text, image=photo)[1]
                    times[name]["further_ms"].append(further)
            for name, answer in answers.items():
                for category in ("all", question.category):
                    scores[name][category].append(score(answer, question))
    report(
        {
            name: {
                **{kind: median(each[:TIMED]) for kind, each in times[name].items()},
                "calibration_error": calibration_error(confidences[name], earned["all"])
                if name in engines
                else None,
                "accuracy": {kind: 100 * fmean(each) for kind, each in sorted(earned.items())},
            }
            for name, earned in scores.items()
        }
        | {"questions": {kind: len(each) for kind, each in sorted(scores[PEER].items())}}
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
