"""Renders kgvqa/demo/coffee.jpg, by marching rays through the distances to a few surfaces."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from kgvqa.demo.tour import PICTURE

WIDTH, HEIGHT, SAMPLES = 600, 400, 1.5
EYE, TARGET, LIGHT = np.float32([[0, 4.3, -5.2], [0, 0.4, 0], [-0.5, 0.8, -0.33]])
TABLE, SAUCER, CUP, COFFEE, SPOON = range(5)
COLOURS = np.float32(
    [[0.4, 0.2, 0.08], [0.55, 0.02, 0.015], [0.85, 0.82, 0.76], [0.09, 0.035, 0.01], [0.2] * 3]
)
MIRRORING = np.float32([0.03, 0.06, 0.05, 0.05, 0.6])
GRAIN = gaussian_filter(np.random.default_rng(0).normal(size=(512, 512)), (25, 0.8), mode="wrap")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def distances(points):
    x, y, z = (points - np.float32([-0.55, 0, 0.2])).T
    r = np.hypot(x, z)
    saucer = np.maximum(0.9 * abs(y - 0.06 - 0.1 * r**2) - 0.03, r - 1.6)
    wall = np.maximum(abs(np.hypot(r, 0.75 * (y - 1.35)) - 0.95) - 0.04, y - 1.4)
    handle = np.maximum(np.hypot(np.hypot(x + 1.1, y - 0.95) - 0.32, z) - 0.06, 0.9 - r)
    coffee = np.maximum(np.hypot(r, 0.75 * (y - 1.35)) - 0.93, y - 1.15)
    x, y, z = (points - np.float32([1.9, 0, 0.55])).T
    across, along = 0.96 * x - 0.28 * z, -0.28 * x - 0.96 * z
    oval = np.hypot(across / 0.36, along / 0.52)
    bowl = np.maximum(0.7 * abs(y - 0.03 - 0.15 * oval**2) - 0.012, 0.36 * (oval - 1))
    stem = np.hypot(np.maximum(abs(across) - 0.015 * along**2.0, 0), y - 0.2 + 0.06 * along)
    stem = np.hypot(stem, along - along.clip(0.5, 2.4)) - 0.045
    return np.stack([y, saucer, np.minimum(wall, handle), coffee, np.minimum(bowl, stem)])


def march(starts, directions):
    """Where each ray ends, and how narrowly it missed anything on the way."""
    lengths, clearances = np.full((2, len(starts)), [[0.02], [1]], np.float32)
    going = np.arange(len(starts))
    for _ in range(90):
        steps = distances(starts[going] + lengths[going, None] * directions[going]).min(0)
        clearances[going] = np.minimum(clearances[going], 5 * steps / lengths[going])
        lengths[going] += steps
        going = going[(steps > 1e-3) & (lengths[going] < 15)]
    return starts + lengths[:, None] * directions, clearances.clip(0, 1)


def colours(starts, directions, bounces):
    window = np.exp(30 * (directions @ LIGHT - 1))
    seen = np.outer(0.25 + 0.6 * directions[:, 1] ** 2 + 12 * window, [1, 0.98, 0.95])
    points, _ = march(starts, directions)
    hits = distances(points).min(0) < 0.02
    points, directions = points[hits], directions[hits]
    parts = distances(points).argmin(0)
    slopes = [distances(points + x).min(0) - distances(points - x).min(0) for x in np.eye(3) / 500]
    normals = unit(np.stack(slopes, 1) + 1e-9)
    grain = map_coordinates(GRAIN / GRAIN.std(), 45 * points[:, ::2].T, order=1, mode="grid-wrap")
    paint = COLOURS[parts] * (1 + 0.16 * grain * (parts == TABLE))[:, None]
    _, lit = march(points + 0.01 * normals, np.broadcast_to(LIGHT, points.shape))
    openness = (distances(points + 0.3 * normals).min(0) / 0.3).clip(0.2, 1)
    seen[hits] = paint * (0.4 * openness + 0.75 * lit * (normals @ LIGHT).clip(0))[:, None]
    if bounces:
        mirrored = directions - 2 * np.vecdot(directions, normals)[:, None] * normals
        seen[hits] += MIRRORING[parts, None] * colours(points + 0.01 * normals, mirrored, 0)
    return seen


def main():
    width, height = round(SAMPLES * WIDTH), round(SAMPLES * HEIGHT)
    ahead, right = unit(TARGET - EYE), np.float32([1, 0, 0])
    rows, columns = (np.argwhere(np.ones((height, width))) - (height / 2, width / 2)).T / width
    directions = unit(
        1.2 * ahead + np.outer(columns, right) - np.outer(rows, np.cross(ahead, right))
    )
    light = colours(np.broadcast_to(EYE, directions.shape), np.float32(directions), 1)
    pixels = np.uint8(255 * light.clip(0, 1) ** (1 / 2.2)).reshape(height, width, 3)
    Image.fromarray(pixels).resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS).save(
        PICTURE, quality=90
    )


if __name__ == "__main__":
    main()
