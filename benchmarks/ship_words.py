"""Writes kgvqa/vision/shipped_words.safetensors, from a workspace that has ConceptNet.

    python -m benchmarks.ship_words OKVQA_RUN FVQA_RUN

The words are the concepts that a picture might show, the detector's classes, the demo's things, and
the answers that those runs have from their training questions.
"""

import os
import sys
from contextlib import closing

from ingest.facts import read_facts
from kg.paths import spoken
from kgvqa import Engine, Workspace
from kgvqa.demo.starter import starter_graph
from kgvqa.demo.tour import SPREADSHEET
from kgvqa.pretrained import loading, model_names
from kgvqa.vision.extraction import Extractor
from kgvqa.vision.shipped_words import ship_words
from retrieval import tag_vocabulary


def main(runs):
    os.environ["KGVQA_PRECISION"] = "float"
    extractor, text = Extractor.chosen(), loading.text_encoder(model_names.text_model())
    with closing(Workspace.from_environment().graph_store.open()) as graph:
        visibility = tag_vocabulary.visibility(tag_vocabulary.commonest(graph), text)
    own = tag_vocabulary.own_things(read_facts(SPREADSHEET, None).table)
    concepts = [*visibility, *starter_graph().concepts["name"], *own]
    answers = [x.display for run in runs for x in Engine(run=run).run.vocabulary.answers]
    names = *map(spoken, concepts), *extractor.detector_classes(), *answers
    words = sorted(set(map(str.lower, names)))
    print(f"{len(words):,} words, of which {len(visibility):,} are visible concepts", flush=True)
    ship_words(
        model_names.identity(model_names.in_int8(extractor.embedder)),
        words,
        extractor.word_vectors(words),
        {name: round(margin, 4) for name, margin in visibility.items()},
    )


if __name__ == "__main__":
    main(sys.argv[1:])
