"""The safetensors files that a run or a prepared folder keeps for its caller, by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors.torch import load

from supervqa.files import write_whole

PATH_ENCODER, SCENE_PARSER = "path_encoder.safetensors", "scene_parser.safetensors"
TRAINING_PICTURES = "training_pictures.safetensors"


def save_artifacts(artifacts: Mapping[str, bytes], folder: Path) -> list[str]:
    for name, content in artifacts.items():
        write_whole(folder / name, content)
    return sorted(artifacts)


def load_artifacts(names: Sequence[str], folder: Path) -> dict[str, bytes]:
    known = PATH_ENCODER, SCENE_PARSER, TRAINING_PICTURES
    artifacts = {name: (folder / name).read_bytes() for name in known if name in names}
    for content in artifacts.values():
        load(content)  # so that damage is reported as the folder's
    return artifacts
