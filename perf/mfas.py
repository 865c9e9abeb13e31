"""Full-size MFAS end to end, from video files to a run, with random weights. A CPU takes far fewer questions."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import torch
from msgspec.structs import replace
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from baselines.mfas.settings import FusionSettings
from baselines.mfas.towers import Fusion
from harness.engine.evaluate import Evaluator
from harness.engine.feed import Feed
from harness.engine.models import model_on_benchmark
from harness.engine.runtime import Runtime
from harness.media.store import MediaStore
from harness.samples import Sample
from harness.workspace import Workspace
from perf._shared import harness_seconds, write_egotaskqa
from perf._untrained import untrained

# The tokenizer is made from the questions, so that no download is needed. The embedding keeps its full size.
OFFLINE = {"tokenizer": "words"}


def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    yield from operations()
    count = 10_153 if device == "cuda" else 8
    data = write_egotaskqa(scratch / "data", {"train": 899, "test": count})

    checkpoint = untrained("mfas", data, "indirect", **OFFLINE)
    command = "run", "--model", "mfas", "--split", "indirect", "--data", data, "--checkpoint", checkpoint
    compiled = ["--compile"] * (device == "cuda")
    processes = {"cold caches": compiled, "warm caches": compiled} | ({"not compiled": []} if compiled else {})
    for name, options in processes.items():
        seconds = harness_seconds(*command, *options, "--device", device, "--runs", name)
        yield f"`harness run`, {count:,} questions, whole process, {name}", seconds, "s"

    evaluator, samples = evaluator_of("mfas", data, device)
    yield "MFAS evaluation, whole loop, 4 questions per clip", rate(evaluator, samples), "questions/s"
    # Whole clips, because a split lists a clip's questions far apart.
    some = sorted(samples, key=lambda sample: sample.units[0].path)[:2048]
    if device == "cuda":
        yield from other_loads(evaluator, some)
    del evaluator
    yield "EgoVLPv2 evaluation, likewise", rate(evaluator_of("egovlpv2", data, device)[0], some), "questions/s"
    if device == "cuda":
        evaluator, _ = evaluator_of("mfas", data, device, frames=32)
        evaluator.predict_all(some[:1024])
        yield "MFAS evaluation, 32 frames", rate(evaluator, some[:1024]), "questions/s"


def other_loads(evaluator: Evaluator, samples: list[Sample]) -> Iterator[tuple[str, float, str]]:
    single = list({sample.units: sample for sample in samples}.values())
    many = [replace(sample, id=f"{sample.id}-{number}") for sample in single[:128] for number in range(20)]
    started = perf_counter()
    deque(evaluator.feed.batches([(sample.units[0], None)] for sample in single), maxlen=0)
    yield "cached frames to the GPU, with no model", len(single) / (perf_counter() - started), "clips/s"
    yield "MFAS evaluation, 1 question per clip", rate(evaluator, single), "questions/s"
    yield "MFAS evaluation, 20 questions per clip", rate(evaluator, many), "questions/s"
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(16e9 / torch.cuda.get_device_properties().total_memory)
    yield "MFAS evaluation, GPU capped at 16 GB", rate(Evaluator(evaluator.feed), samples), "questions/s"
    torch.cuda.set_per_process_memory_fraction(1.0)


def operations() -> Iterator[tuple[str, float, str]]:
    with torch.device("meta"), torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
        towers = Fusion(FusionSettings()).eval()
        with FlopCounterMode(display=False) as per_clip:
            clips = towers.encode(torch.empty(1, 16, 3, 224, 224))
        with FlopCounterMode(display=False) as per_question:
            towers(clips, torch.zeros(1, 30, dtype=torch.long), torch.ones(1, 30, dtype=torch.bool))
    yield "MFAS, per clip", per_clip.get_total_flops() / 1e9, "GFLOP"
    yield "MFAS, per question", per_question.get_total_flops() / 1e9, "GFLOP"


def evaluator_of(name: str, data: Path, device: str, **settings: object) -> tuple[Evaluator, list[Sample]]:
    """The model on the path that a long run takes."""
    workspace, runtime = Workspace.open(), Runtime.start(device)
    source, benchmark = model_on_benchmark(workspace, name, None, "indirect", "test", OFFLINE | settings, data)
    with runtime.device:
        model = source.start("random").model.eval()
    if runtime.on_gpu:
        model.compile_blocks()
    return Evaluator(Feed(model, MediaStore(workspace), runtime)), benchmark.samples(source.split)


def rate(evaluator: Evaluator, samples: list[Sample]) -> float:
    """Reading cached frames, tokenising, computing and choosing answers, once the blocks are compiled."""
    if evaluator.feed.runtime.on_gpu:
        evaluator.predict_all(sorted(samples, key=lambda sample: sample.units[0].path)[: 2 * evaluator.batch_size])
    started = perf_counter()
    evaluator.predict_all(samples)
    return len(samples) / (perf_counter() - started)
