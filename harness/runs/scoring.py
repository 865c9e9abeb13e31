"""From one prediction per sample to a finished run."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

import harness
from harness import registry
from harness.benchmarks.base import Benchmark
from harness.files import write_jsonl
from harness.hashing import digest, file_digest
from harness.metrics.base import UnavailableError
from harness.runs.record import PREDICTIONS, SAMPLES, Line, Record, Row, Run
from harness.samples import Sample

_LIBRARIES = ("torch", "transformers", "av", "numpy", "nltk", "sacrebleu")


def annotations_digest(samples: Sequence[Sample]) -> str:
    """The same on any machine and in any order of the samples."""
    return digest([(sample.id, sample.query, sample.target) for sample in sorted(samples, key=lambda each: each.id)])


def new_record(benchmark: Benchmark, split: str, samples: Sequence[Sample], **fields: Any) -> Record:
    record = Record(
        created=datetime.now(UTC),
        benchmark=benchmark.name,
        split=split,
        protocol=benchmark.protocol,
        edition=benchmark.edition,
        synthetic=benchmark.synthetic,
        data=str(benchmark.data),
        n=len(samples),
        **fields,
    )
    record.hashes["annotations"] = annotations_digest(samples)
    if (footage := benchmark.footage(samples)) is not None:
        record.hashes |= {"annotations": digest(record.hashes["annotations"], footage), "footage": digest(footage)}
    record.hashes["slices"] = digest(sorted((sample.id, sample.cluster, sample.tags) for sample in samples))
    return record


def is_labelled(samples: Sequence[Sample]) -> bool:
    return any(sample.target is not None for sample in samples)


def is_whole(record: Record) -> bool:
    """Whether scoring again could add nothing: no metric is missing that this machine could now compute."""
    for metric in registry.benchmark(record.benchmark).load().metrics(record.protocol):
        if metric.name in record.unavailable:
            with suppress(UnavailableError):
                metric.measure([], [])
                return False
    return True


def finish(
    run: Run,
    benchmark: Benchmark,
    samples: Sequence[Sample],
    lines: Sequence[Line],
    view_tags: Mapping[str, tuple[str, ...]],
) -> None:
    """Score `lines`, which follow the order of `samples`, and write the run as complete."""
    record = run.record
    predictions = [
        benchmark.wrong(sample) if line.prediction is None and sample.target is not None else line.prediction
        for sample, line in zip(samples, lines, strict=True)
    ]
    shown = [view_tags.get(sample.id, ()) for sample in samples]
    tags = [tuple(dict.fromkeys(sample.tags + extra)) for sample, extra in zip(samples, shown, strict=True)]
    record.unreadable = sum(line.prediction is None for line in lines)
    record.remarks = benchmark.slips(samples, predictions) + benchmark.outcome_remarks(samples, predictions)

    measures: dict[str, list[Any]] = {}
    if is_labelled(samples):
        slices = _slices(benchmark, tags)
        record.slices = {name: {"n": len(members)} for name, members in slices.items()}
        for metric in benchmark.metrics(benchmark.protocol):
            try:
                measured = metric.measure(predictions, [sample.target for sample in samples])
            except UnavailableError as error:
                record.metrics[metric.name] = None
                record.unavailable.append(metric.name)
                record.remarks.append(str(error))
                continue
            measures[metric.name] = measured.tolist()
            record.metrics[metric.name] = defined(metric.total(measured, np.ones(len(samples))))
            for name, members in slices.items():
                record.slices[name][metric.name] = defined(metric.total(measured[members], np.ones(len(members))))

    rows = (
        Row(each.id, each.cluster, tags[i], each.query, each.target, {n: m[i] for n, m in measures.items()}, shown[i])
        for i, each in enumerate(samples)
    )
    write_jsonl(run.folder / SAMPLES, rows)
    write_jsonl(run.folder / PREDICTIONS, lines)
    record.hashes |= {
        "samples": file_digest(run.folder / SAMPLES),
        "predictions": file_digest(run.folder / PREDICTIONS),
    }
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    record.versions = {"ego-harness": harness.__version__} | {name: str(v) for name, v in loaded.items() if v}
    record.status = "complete"
    run.save()


def _slices(benchmark: Benchmark, tags: Sequence[tuple[str, ...]]) -> dict[str, list[int]]:
    """The positions of each slice's samples, in the benchmark's order; slices without samples are left out."""
    members: dict[str, list[int]] = {}
    for position, own in enumerate(tags):
        for tag in own:
            members.setdefault(tag, []).append(position)
    return {tag: members[tag] for tag in dict.fromkeys([*benchmark.slices, *sorted(members)]) if tag in members}


def defined(score: Any) -> float | None:
    return float(score) if math.isfinite(score) else None
