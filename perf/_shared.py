"""What several measurements need: timed processes, and EgoTaskQA's layout at any size."""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from harness.benchmarks.base import SYNTHETIC_MARK
from harness.files import write_json
from harness.synthetic.encode import write_video

WORDS = "what is the status of cup knife before after person other did first last action get put to from".split()  # noqa: SIM905


def process_seconds(*command: object) -> float:
    """The wall time of a Python process."""
    started = perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - started


def harness_seconds(*arguments: object) -> float:
    return process_seconds("-m", "harness", *arguments)


def startup_unit() -> float:
    return min(process_seconds("-c", "import pandas, scipy.stats") for _ in range(3))


def write_egotaskqa(
    folder: Path, questions: dict[str, int], per_clip: int = 4, size: tuple[int, int] = (256, 456), frames: int = 32
) -> Path:
    """The indirect split with this many `questions` in each part. Its clips are links to a few moving patterns."""
    rng = np.random.default_rng(0)
    sources = [folder / f"source{number}.mp4" for number in range(8)]
    for source in sources:
        pattern = rng.integers(256, size=(size[0] // 8, size[1] // 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        write_video(source, (np.roll(pattern, 3 * shift, 1) for shift in range(frames)), fps=15)
    (folder / "qa_videos").mkdir()
    (folder / SYNTHETIC_MARK).touch()
    for part, count in questions.items():
        intervals = [f"{part}-{clip // 7}|P1|{clip}|{clip + frames}" for clip in range(-(-count // per_clip))]
        for clip, interval in enumerate(intervals):
            os.link(sources[clip % len(sources)], folder / "qa_videos" / f"{interval}.mp4")
        tags = {"type": ["descriptive"], "category": ["world"], "semantic": "state", "structural": "query"}
        records = [
            {
                "question_id": f"{part}{number}",
                "question": " ".join(rng.choice(WORDS, 16)) + "?",
                "answer": f"answer {number % 899}",
                "interval": intervals[number % len(intervals)],
                "reference": "indirect",
                **tags,
            }
            for number in range(count)
        ]
        write_json(folder / "qa" / "indirect" / f"{part}_qas.json", records, indent=0)
    return folder
