"""Questions per second of the comparison baselines at full size, from features in memory, four questions per clip."""

import string
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from baselines import classic
from baselines.tokens import tokenizer_json
from harness import registry
from harness.model import Model
from harness.registry import ModelEntry
from harness.samples import Query
from harness.settings import resolve

SHAPES = {"appearance": (8, 16, 2048), "motion": (8, 2048), "vgg": (20, 4096), "c3d": (20, 4096), "frames": (20, 2048)}
PER_CLIP, ANSWERS = 4, 899


def build(entry: ModelEntry, words: Sequence[str]) -> Model:
    cls = entry.load()
    assets = {
        "answers": [str(number) for number in range(ANSWERS)],
        "words": ["<NULL>", "<UNK>", *words],
        "letters": ["|", *sorted(set("".join(words)))],
        "tokenizer": tokenizer_json("words", words),
        "widths": {name: shape[-1] for name, shape in SHAPES.items()},
    }
    return cls(resolve(cls.Settings), assets).eval()


@torch.inference_mode()
def answer(model: Model, clips: Mapping[str, Tensor], queries: Sequence[Query], half: bool) -> None:
    """One batch, from features on the CPU to answers."""
    with torch.autocast(model.device.type, torch.float16, enabled=half):
        units = {name: clips[name].to(model.device) for name in model.views}
        encodings = model.encode(units) if units else [None] * len(queries)
        model.predict([[encodings[number // PER_CLIP]] for number in range(len(queries))], queries)


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    random, gpu = np.random.default_rng(0), device != "cpu"
    count, repeats = (256, 8) if gpu else (64, 1)
    words = ["".join(random.choice(list(string.ascii_lowercase), 6)) for _ in range(200)]
    queries = [Query(" ".join(random.choice(words, random.integers(6, 27))), seed=seed) for seed in range(count)]
    clips = {name: torch.rand(count // PER_CLIP, *shape) for name, shape in SHAPES.items()}
    for entry in (*classic.MODELS, registry.model("bert")):
        model = build(entry, words).to(device)
        answer(model, clips, queries, gpu)
        start = perf_counter()
        for _ in range(repeats):
            answer(model, clips, queries, gpu)
        yield entry.name, count * repeats / (perf_counter() - start), "questions/s"
