"""From what a user types to the runs that it stands for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, UsageError, unknown
from harness.hashing import digest
from harness.runs.record import RECORD, Record, Run


def all_runs(root: Path) -> list[Run]:
    """The finished runs in a runs folder, oldest first."""
    runs = [Run.open(path.parent) for path in sorted(root.glob(f"*/{RECORD}"))]
    return sorted((run for run in runs if run.record.status == "complete"), key=lambda run: run.record.created)


def conditions(record: Record) -> dict[str, Any]:
    """What two runs must share to be ranked or tested against each other."""
    return {
        "benchmark": record.benchmark,
        "split": record.split,
        "protocol": record.protocol,
        "edition": record.edition,
        "synthetic": record.synthetic,
        "annotations": record.hashes["annotations"],
    }


def method(record: Record) -> dict[str, Any]:
    """What runs share when they differ only in seed."""
    return {
        "model": record.model,
        "start": record.start,
        "code": record.hashes.get("code"),
        **record.settings,
    }


def group_by_seed(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups of runs that differ only in seed. Other weights or predictions under one seed are another group."""
    groups: dict[tuple[str, int], dict[int, Run]] = {}
    versions: dict[tuple[str, int], list[str | None]] = {}
    for run in runs:
        record = run.record
        key = digest(conditions(record), sorted(method(record).items()))
        known = versions.setdefault((key, record.seed), [])
        if record.hashes.get("weights") not in known:
            known.append(record.hashes.get("weights"))
        # The same weights run again, as on another device, replace the earlier run.
        groups.setdefault((key, known.index(record.hashes.get("weights"))), {})[record.seed] = run
    return [[group[seed] for seed in sorted(group)] for group in groups.values()]


def find(
    name: str | Path | Run,
    root: Path,
    *,
    benchmark: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
) -> list[Run]:
    """A run's folder, or a model name that stands for its runs over seeds. An ambiguous name is refused."""
    if isinstance(name, Run):
        return [name]
    for folder in (Path(name), root / name):
        if (folder / RECORD).is_file():
            return [Run.open(folder)]
    runs = all_runs(root)
    if not runs:
        raise HarnessError(
            f"{name} is not a run's folder, and {root} holds no finished runs. Start with `harness run`."
        )
    named = [run for run in runs if run.record.model == str(name)]
    if not named:
        raise unknown("run or model", str(name), dict.fromkeys(run.record.model for run in runs))
    groups = group_by_seed(run for run in named if matches(run.record, benchmark, split, protocol))
    if not groups:
        raise UsageError(f"{name} has no finished run on that benchmark, split and protocol in {root}.")
    if len(groups) > 1:
        described = [conditions(group[0].record) | method(group[0].record) for group in groups]
        listed = "".join(f"\n  {g[0].folder}  {d}" for g, d in zip(groups, differences(described), strict=True))
        raise UsageError(
            f"{name} stands for runs that differ in more than the seed. Give a folder, or narrow it down with "
            f"--benchmark, --split or --protocol:{listed}"
        )
    return groups[0]


def matches(record: Record, benchmark: str | None, split: str | None, protocol: str | None) -> bool:
    return (
        benchmark in (None, record.benchmark)
        and protocol in (None, record.protocol)
        and (split is None or record.split in (split, f"{split}/test"))
    )


def differences(variants: list[dict[str, Any]]) -> list[str]:
    """For each variant, the `key=value` pairs that tell it from the others."""
    keys = dict.fromkeys(key for variant in variants for key in variant)
    varied = [key for key in keys if any(variant.get(key) != variants[0].get(key) for variant in variants)]
    return [" ".join(f"{key}={_short(variant.get(key))}" for key in varied) for variant in variants]


def _short(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    is_hash = len(text) == 32 and set(text) <= set("0123456789abcdef")
    return text[:8] if is_hash else text
