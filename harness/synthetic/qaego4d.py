"""A miniature QAEgo4D, as its owners ship it: `answers.json`, Ego4D's NLQ files and clips, and SlowFast features.

A clip passes through four scenes in a random order. Three each show one answer, as a colour or a pattern.
Some do so for a few frames only, which a sparse sample misses.
"""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from harness.benchmarks.qaego4d_download import FEATURE_STRIDE, FEATURE_WIDTH, FEATURES, FPS
from harness.files import write_json
from harness.synthetic.encode import write_video
from harness.synthetic.part import DemoPart, Step

SIZE = 32
_ROWS, _COLUMNS, _ = np.indices((SIZE, SIZE, 3)) // 4
QUESTIONS: dict[str, dict[str, Any]] = {
    "What colour was the cup?": {"red": (1, -0.5, -0.5), "green": (-0.5, 1, -0.5), "blue": (-0.5, -0.5, 1)},
    "Where did I put the keys?": {
        "in the top drawer": (-1) ** _ROWS,
        "on the kitchen table": (-1) ** (_ROWS + _COLUMNS),
        "next to the radiator": (-1) ** _COLUMNS,
    },
    "Did I leave the lamp on?": {"yes": 1, "no": -1},
}
"""How each answer looks, from -1 to 1 around grey."""
LOOKS = np.array(
    [np.broadcast_to(look, _ROWS.shape) for look in (0, *chain(*(answers.values() for answers in QUESTIONS.values())))]
)
"""The empty room, then each answer."""
ANSWERS = [answer for answers in QUESTIONS.values() for answer in answers]
SCENE = FEATURE_STRIDE
FRAMES = (len(QUESTIONS) + 1) * SCENE
BRIEF = (5, 7)
"""The frames of a scene in which a brief answer shows: between those that 4 or 8 evenly spread frames take."""
CLIPS, TINY_CLIPS = {"train": 96, "val": 16, "test": 40}, {"train": 4, "val": 2, "test": 3}


def write(folder: Path, tiny: bool) -> None:
    import h5py

    rng = np.random.default_rng(0)
    signatures = rng.normal(0, 0.1, (len(LOOKS), FEATURE_WIDTH))
    answers: dict[str, dict[str, str]] = {}
    videos: dict[str, list[dict[str, Any]]] = {"train": [], "val": []}
    folder.mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / f"{FEATURES}.hdf5", "w") as features:
        for split, count in (TINY_CLIPS if tiny else CLIPS).items():
            answers[split] = {}
            for number in range(count):
                uid = f"{split}-{number:03}"
                shown, queries, texts = _story(rng)
                texture = rng.integers(-10, 11, (SIZE, SIZE, 1))
                pictures = (128 + 110 * LOOKS[shown] + texture).astype(np.uint8)
                write_video(folder / "v1" / "clips" / f"clip-{uid}.mp4", pictures)
                rows = signatures[shown.reshape(-1, FEATURE_STRIDE).max(1)]
                features[f"clip-{uid}"] = (rows + rng.normal(0, 0.03, rows.shape)).astype(np.float32)
                answers[split] |= {f"{uid}_{position}": text for position, text in enumerate(texts)}
                clip = {
                    "clip_uid": f"clip-{uid}",
                    "video_start_sec": 0.0,
                    "video_end_sec": FRAMES / FPS,
                    "annotations": [{"annotation_uid": uid, "language_queries": queries}],
                }
                videos["train" if split == "train" else "val"].append({"video_uid": f"video-{uid}", "clips": [clip]})
    write_json(folder / "answers.json", answers)
    for part, listed in videos.items():
        write_json(folder / "v1" / "annotations" / f"nlq_{part}.json", {"version": "1", "videos": listed})


def _story(rng: np.random.Generator) -> tuple[np.ndarray, list[dict[str, Any]], list[str]]:
    """The row of `LOOKS` that each frame shows, the NLQ queries, and their answers."""
    shown = np.zeros(FRAMES, int)
    queries, texts = [], []
    for (question, options), scene in zip(QUESTIONS.items(), rng.permutation(FRAMES // SCENE), strict=False):
        text = str(rng.choice(list(options)))
        first, stop = scene * SCENE + np.array(BRIEF if rng.random() < 0.1 else (0, SCENE))
        shown[first:stop] = 1 + ANSWERS.index(text)
        queries.append({"query": question, "clip_start_sec": first / FPS, "clip_end_sec": (stop - 1) / FPS})
        texts.append(text)
    return shown, queries, texts


MODELS = ("most-likely", "blindvqa", "simplevqa", "longformer", "mfas-generative", "hcrn", "egovlp", "egovlpv2", "mfas")
RANKED = ("simplevqa", "longformer", "mfas-generative", "egovlpv2", "mfas")

PART = DemoPart(
    write,
    [
        *(Step(model, "qaego4d", ["test"]) for model in MODELS),
        *(Step(model, "qaego4d", ["test"], {"ranking_weight": 2.0}) for model in RANKED),
    ],
    rivals=("mfas", "blindvqa"),
)
