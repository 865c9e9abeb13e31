"""Questions per second of the T5 baselines at T5-base's size, from features in memory, eight questions per clip."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from baselines.t5.models import BlindVQA, SimpleVQA
from baselines.writing import whole_words
from harness.benchmarks.qaego4d_download import FEATURE_WIDTH
from harness.engine.runtime import Runtime
from harness.samples import Query
from harness.settings import resolve
from perf._shared import WORDS

T5_BASE = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
PER_CLIP, ROWS = 8, 900
ANSWER_TOKENS = 8
"""Random weights never end an answer, so every batch takes this many steps."""


@torch.no_grad()
def seconds(model: BlindVQA, clips: torch.Tensor, queries: list[Query], runtime: Runtime) -> float:
    started = perf_counter()
    with runtime.computing():
        encodings = model.encode({"features": clips.to(runtime.device)})
        encoded = [[encodings[number // PER_CLIP]] for number in range(len(queries))]
        for first in range(0, len(queries), model.batch_size):
            model.predict(encoded[first : first + model.batch_size], queries[first : first + model.batch_size])
    return perf_counter() - started


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    random, runtime = np.random.default_rng(0), Runtime.start(device)
    count = 512 if runtime.on_gpu else 32
    queries = [Query(" ".join(random.choice(WORDS, random.integers(6, 13)))) for _ in range(count)]
    clips = torch.rand(count // PER_CLIP, ROWS, FEATURE_WIDTH)
    assets = {"t5": {"config": T5_BASE, "tokenizer": whole_words(WORDS)}}
    for name, cls in {"blindvqa": BlindVQA, "simplevqa": SimpleVQA}.items():
        model = cls(resolve(cls.Settings, {"max_answer_tokens": ANSWER_TOKENS}), assets).to(runtime.device).eval()
        if runtime.on_gpu:
            seconds(model, clips, queries, runtime)
        yield name, count / seconds(model, clips, queries, runtime), "questions/s"
