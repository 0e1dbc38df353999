"""COCO photos with one clear subject. coco_subjects.txt is model-labelled."""

from pathlib import Path


def labelled(data, part):
    """Each photo of tuning or test, with the names that its subject may go by."""
    photos = {int(path.stem[-12:]): path for path in (data / "okvqa").glob("*2014/*.jpg")}
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return [
        (photos[int(number)], names.split(", "))
        for own_part, names, numbers in (line.split(" | ") for line in lines)
        if own_part == part
        for number in numbers.split()
    ]


def is_right(name, names):
    return any(f" {each} " in f" {name} " for each in names)
