"""PNR and LTA at full size with random weights."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch

from baselines.actions.forecasting import AnticipationSettings, Forecaster
from baselines.actions.official import TAXONOMIES
from baselines.actions.state_change import KeyframeI3D, KeyframeSettings
from harness.benchmarks.forecasting import Anticipation
from harness.benchmarks.state_change import PointOfNoReturn
from harness.engine.evaluate import Evaluator
from harness.engine.feed import Feed
from harness.engine.runtime import Runtime
from harness.media.store import MediaStore
from harness.model import Assets, Model
from harness.samples import Sample
from harness.synthetic import forecasting, state_change
from harness.workspace import Config, Workspace

Figures = Iterator[tuple[str, float, str]]
CLASSES = TAXONOMIES[1]


class UncachedForecaster(Forecaster):
    """Caches frames in place of features, so that the trunk is timed and the decoder is not."""

    def __init__(self, settings: AnticipationSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.cached_views, self.views = self.views, {"frames": self.frames}

    def encode(self, units: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return self.pooled(units) if "frames" in units else super().encode(units)


def rate(model: Model, samples: Sequence[Sample], scratch: Path, runtime: Runtime) -> float:
    """Samples per second through the evaluation loop, with a warm cache."""
    feed = Feed(model, MediaStore(Workspace(scratch, Config(cache="cache"), scratch)), runtime)
    for _ in feed.batches([(unit, None)] for unit in dict.fromkeys(u for sample in samples for u in sample.units)):
        pass
    if runtime.on_gpu:
        Evaluator(feed).predict_all(samples)
    passes = 3 if runtime.on_gpu else 1
    clock = time.perf_counter if runtime.on_gpu else time.process_time
    started = clock()
    for _ in range(passes):
        Evaluator(feed).predict_all(samples)
    return passes * len(samples) / (clock() - started)


def evaluation(scratch: Path, runtime: Runtime, compiled: bool) -> Figures:
    unit = "samples/s" if runtime.on_gpu else "samples/CPU s"
    with runtime.device:
        keyframes = KeyframeI3D(KeyframeSettings(), {}).eval()
        forecaster = UncachedForecaster(AnticipationSettings(), CLASSES).eval()
    if compiled:
        keyframes.compile_blocks()
        forecaster.compile_blocks()

    samples = PointOfNoReturn("pnr", scratch).samples("train")[: None if runtime.on_gpu else 4]
    yield "pnr-i3d, frames cached", rate(keyframes, samples, scratch, runtime), unit

    samples = Anticipation("lta", scratch).samples("train")
    samples = samples[: None if runtime.on_gpu else forecasting.SAMPLES_PER_CLIP["train"]]
    yield "lta-slowfast, frames cached", rate(forecaster, samples, scratch, runtime), unit
    if compiled:
        return
    encoded: list[int] = []
    forecaster.trunk.register_forward_hook(lambda _module, _inputs, tokens: encoded.append(len(tokens)))
    forecaster.views = forecaster.cached_views
    yield "lta-slowfast, features cached", rate(forecaster, samples, scratch, runtime), unit
    actions = {unit for sample in samples for unit in sample.units}
    yield "lta-slowfast, encodings of each action", sum(encoded) / len(actions), "times"


def measure(scratch: Path, device: str) -> Figures:
    runtime = Runtime.start(device)
    state_change.write(scratch, False)
    forecasting.write(scratch, False)
    yield from evaluation(scratch, runtime, compiled=False)
    if runtime.on_gpu:
        for what, value, unit in evaluation(scratch, runtime, compiled=True):
            yield f"{what}, compiled", value, unit
