"""Synthetic PNR and OSCC data.

A hand touches a surface once or twice in each window. In two windows of three, a touch leaves it finely striped.
The miniature PNR model sees the touches but not the stripes; the miniature OSCC model has to learn the stripes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from harness.benchmarks.state_change import WINDOW, Windows
from harness.synthetic.objects import picture, uid, write_annotations, write_exactly
from harness.synthetic.part import DemoPart, Step

VIDEOS = {"train": 20, "val": 30, "test": 2}
WINDOWS_PER_VIDEO = {"train": 12, "val": 3, "test": 12}
TOUCH = 16
"""Frames that a touch lasts: long enough for one of them to be sampled."""


@dataclass(frozen=True)
class Scene:
    colour: np.ndarray
    touches: list[int]
    keyframe: int | None

    @classmethod
    def draw(cls, rng: np.random.Generator, changes: bool) -> "Scene":
        touches = rng.permutation([rng.integers(64, 96), rng.integers(144, 176)])[: rng.choice([1, 2, 2])].tolist()
        return cls(rng.integers(100, 150, 3), touches, touches[0] if changes else None)

    def pictures(self) -> Iterator[np.ndarray]:
        drawn = {
            (changed, hand): picture(self.colour, "striped" if changed else "plain", hand)
            for changed in (False, True)
            for hand in (False, True)
        }
        for frame in range(WINDOW):
            changed = self.keyframe is not None and frame >= self.keyframe - TOUCH // 2
            yield drawn[changed, any(-TOUCH // 2 <= frame - touch < TOUCH // 2 for touch in self.touches)]


def write(folder: Path, tiny: bool) -> None:
    rng = np.random.default_rng(0)
    for split, videos in VIDEOS.items():
        rows = []
        for _ in range(2 if tiny else videos):
            video = uid(rng)
            scenes = [
                Scene.draw(rng, changes=number % 3 != 1) for number in range(3 if tiny else WINDOWS_PER_VIDEO[split])
            ]
            write_exactly(folder / "v2/full_scale" / f"{video}.mp4", chain.from_iterable(s.pictures() for s in scenes))
            rows += [_row(rng, split, video, number * WINDOW, scene) for number, scene in enumerate(scenes)]
        write_annotations(folder, Windows.prefix, split, rows)


def _row(rng: np.random.Generator, split: str, video: str, first: int, scene: Scene) -> dict[str, object]:
    start, end = first, first + WINDOW
    if split != "train":
        start, end = start + int(rng.integers(24, 48)), end - int(rng.integers(24))
    row: dict[str, object] = {
        "unique_id": f"{uid(rng)}-{first // 30}-{(first + WINDOW) // 30}",
        "video_uid": video,
        "clip_id": "1",
        "parent_start_sec": start / 30,
        "parent_end_sec": end / 30,
        "parent_start_frame": start,
        "parent_end_frame": end,
    }
    if split != "test":
        row |= {"clip_uid": None, "state_change": scene.keyframe is not None}
        row |= {"pnr_frame": None} if scene.keyframe is None else {"parent_pnr_frame": first + scene.keyframe}
    return row


OSCC = DemoPart(write, [Step("oscc-i3d", "oscc", ["val", "test"])])
PNR = DemoPart(
    write,
    [
        Step("pnr-center", "pnr", ["val"]),
        Step("pnr-center", "pnr", ["val"], {"position": 7 / 16}),
        Step("pnr-i3d", "pnr", ["val"]),
        *OSCC.steps,
        Step("translator-pnr", "pnr", ["val", "test"]),
        Step("translator-pnr", "pnr", ["val"], {"auxiliaries": []}),
    ],
    rivals=("translator-pnr", "pnr-i3d"),
)
