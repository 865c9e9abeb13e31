"""How metrics, numbers and conditions are written."""

from collections.abc import Iterable, Iterator, Sequence

from harness import registry
from harness.metrics.base import Metric
from harness.runs.find import RESCORE, rescoring_needed
from harness.runs.record import Record

METRICS = {
    "accuracy": "Accuracy",
    "bleu": "BLEU",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "map": "mAP",
    **{f"top{k}_{head}": f"Top-{k} {head}" for k in (1, 5) for head in ("verb", "noun")},
    "error_s": "Error (s)",
    "ed_verb": "Verb ED",
    "ed_noun": "Noun ED",
    "ed_action": "Action ED",
}
BENCHMARKS = {
    "egotaskqa": "EgoTaskQA",
    "qaego4d": "QAEgo4D",
    "qaego4d-closed": "QAEgo4D-Closed",
    "egoschema": "EgoSchema",
    **{name: f"Ego4D {name.upper()}" for name in ("ttm", "lam", "asd", "pnr", "oscc", "lta", "ar")},
}
SYNTHETIC = "Synthetic data: these scores say nothing about the real benchmark."
NONE = "\N{EN DASH}"


def metric_title(metric: Metric) -> str:
    return METRICS.get(metric.name, metric.name) + ("" if metric.higher_is_better else " ↓")


def benchmark_title(name: str) -> str:
    return BENCHMARKS.get(name, name)


def slice_headings(benchmark: str, tags: Iterable[str]) -> dict[str, str]:
    """The tags in the benchmark's order, each with its heading."""
    declared, present = registry.benchmark(benchmark).load().slices, dict.fromkeys(tags)
    return {tag: declared.get(tag, "") for tag in [*declared, *present] if tag in present}


def mismatches(records: Sequence[Record]) -> Iterator[str]:
    """What differs between runs that are ranked or tested together, besides their methods."""
    if rescoring_needed(records):
        yield f"Scores may not be comparable: {RESCORE}"
    if len({record.hashes.get("trained_on") for record in records} - {None}) > 1:
        yield "The models were trained on different annotations."


def number(value: float | None, decimals: int, sign: str = "") -> str:
    return NONE if value is None else f"{value:{sign}z.{decimals}f}"


def interval(ends: tuple[float, float] | None, decimals: int) -> str:
    return NONE if ends is None else f"[{number(ends[0], decimals)}, {number(ends[1], decimals)}]"


def rank(ends: tuple[int, int]) -> str:
    return "\N{EN DASH}".join(map(str, dict.fromkeys(ends)))


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, 3)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
