"""Synthetic LTA and AR data.

An action's verb is the colour of the picture and its noun is a fine texture. Both advance by one with each action,
apart from a few slips. The miniature LTA model sees only the colour; the miniature AR model has to learn both.
"""

from pathlib import Path

import numpy as np

from harness.benchmarks.forecasting import FUTURE, OBSERVED, Forecasting
from harness.files import write_json
from harness.synthetic.objects import picture, uid, write_annotations, write_exactly
from harness.synthetic.part import DemoPart, Step

VERBS = {"take": (170, 90, 90), "put_(place,_leave,_drop)": (90, 170, 90), "cut": (90, 90, 170), "wash": (170, 170, 90)}
NOUNS = {"cloth": "striped", "board": "ribbed", "sieve": "checked"}
CLIPS = {"train": 8, "val": 30, "test": 2}
SAMPLES_PER_CLIP = {"train": 24, "val": 2, "test": 10}
FRAMES = 10
"""Of one action."""
SLIPS = 0.03


def write(folder: Path, tiny: bool) -> None:
    rng = np.random.default_rng(1)
    taxonomy = {"verbs": list(VERBS), "nouns": list(NOUNS)}
    write_json(folder / "v2/annotations" / f"{Forecasting.prefix}_taxonomy.json", taxonomy)
    for split, clips in CLIPS.items():
        actions = OBSERVED + FUTURE - 1 + (2 if tiny else SAMPLES_PER_CLIP[split])
        rows = [row for _ in range(2 if tiny else clips) for row in _write_clip(folder, rng, split, actions)]
        write_annotations(folder, Forecasting.prefix, split, rows)


def _write_clip(folder: Path, rng: np.random.Generator, split: str, actions: int) -> list[dict[str, object]]:
    video, clip = uid(rng), uid(rng)
    verbs, nouns = (
        (rng.integers(len(names)) + np.arange(actions) + (rng.random(actions) < SLIPS)) % len(names)
        for names in (VERBS, NOUNS)
    )
    rows, pictures = [], []
    for number, (verb_label, noun_label) in enumerate(zip(verbs.tolist(), nouns.tolist(), strict=True)):
        verb, noun = list(VERBS)[verb_label], list(NOUNS)[noun_label]
        pictures += [picture(rng.integers(-10, 10, 3) + VERBS[verb], NOUNS[noun])] * FRAMES
        start, end = number * FRAMES, (number + 1) * FRAMES
        row: dict[str, object] = {
            "video_uid": video,
            "clip_uid": clip,
            "clip_parent_start_sec": 0.0,
            "clip_parent_end_sec": actions * FRAMES / 30,
            "clip_parent_start_frame": 0,
            "clip_parent_end_frame": actions * FRAMES,
            "action_clip_start_sec": start / 30,
            "action_clip_end_sec": end / 30,
            "action_clip_start_frame": start,
            "action_clip_end_frame": end,
            "action_idx": number,
        }
        if split != "test":
            row |= {"verb": verb, "noun": noun, "verb_label": verb_label, "noun_label": noun_label}
        rows.append(row)
    write_exactly(folder / "v2/clips" / f"{clip}.mp4", pictures)
    return rows


AR = DemoPart(write, [Step("ar-slowfast", "ar", ["val"])])
LTA = DemoPart(
    write,
    [
        Step("lta-most-likely", "lta", ["val"]),
        *AR.steps,
        Step("lta-slowfast", "lta", ["val"]),
        Step("translator-lta", "lta", ["val", "test"]),
        Step("translator-lta", "lta", ["val"], {"auxiliaries": []}),
    ],
    rivals=("translator-lta", "lta-slowfast"),
)
