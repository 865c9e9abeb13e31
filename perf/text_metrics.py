"""CPU time of scoring 2,000 written answers in a new process, imports and WordNet included."""

import multiprocessing
import random
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ANSWERS = 2000
PLACES = ("table", "counter", "floor", "shelf", "sink", "drawer", "fridge", "couch", "sofa", "cabinet", "boxes", "tray")
DETAILS = ("kitchen", "wooden", "top", "small", "red", "grey", "gray", "left", "dining", "metal", "plastic", "bottom")


def answers(seed: int) -> list[str]:
    rng = random.Random(seed)
    return [
        " ".join(
            [rng.choice(["on", "in", "under"]), "the", rng.choice(DETAILS), rng.choice(PLACES)][rng.randrange(4) :]
        )
        for _ in range(ANSWERS)
    ]


def score() -> float:
    start = time.process_time()
    import numpy as np

    from harness.benchmarks.qaego4d import QAEgo4D
    from harness.samples import Answer

    predictions, targets = answers(0), list(map(Answer, answers(1)))
    for metric in QAEgo4D.metrics("default"):
        metric.total(metric.measure(predictions, targets), np.ones(ANSWERS))
    return time.process_time() - start


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for when in ("in a new process", "once loaded"):
            yield f"four metrics of {ANSWERS:,} answers, {when}", pool.submit(score).result(), "CPU s"
