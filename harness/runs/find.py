"""From what a user types to the runs that it stands for."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from harness.console import notice
from harness.errors import HarnessError, UsageError, unknown
from harness.hashing import digest
from harness.runs.record import RECORD, Record, Run
from harness.splits import part

RESCORE = "the benchmark's code changed between the runs. `harness score RUN` scores an older one again."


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
        "training": record.hashes.get("training"),
        **record.settings,
    }


def group_by_seed(runs: Iterable[Run]) -> list[list[Run]]:
    """Groups of runs that differ only in seed. `runs` come oldest first."""
    configurations: dict[str, dict[tuple[int | None, str], Run]] = {}
    for run in runs:
        record = run.record
        key = digest(conditions(record), sorted(method(record).items()))
        # The same weights run again replace the earlier run: a checkpoint is one training under whatever seed.
        seed = None if record.checkpoint else record.seed
        configurations.setdefault(key, {})[seed, record.hashes.get("weights", "")] = run
    records = [run.record for members in configurations.values() for run in members.values()]
    groups = []
    for members in configurations.values():
        group = sorted(members.values(), key=lambda run: run.record.seed)
        if all(any(_repeats(later, run.record) for later in records) for run in group):
            continue
        if obstacle := _not_averaged([run.record for run in group]):
            notice(f"The seeds of {group[0].record.model} are not averaged: {obstacle}")
        groups += [[run] for run in group] if obstacle or len({run.record.seed for run in group}) == 1 else [group]
    return groups


def _not_averaged(records: Sequence[Record]) -> str | None:
    seeds = {record.seed for record in records}
    # Nothing says which of two runs under one seed belongs with the other seeds.
    if 1 < len(seeds) < len(records):
        return "it has several runs under one seed. Delete the folders of those that are out of date."
    if len(seeds) > 1 and rescoring_needed(records):
        return RESCORE
    return None


def rescoring_needed(records: Iterable[Record]) -> bool:
    return len({record.hashes.get("scoring") for record in records}) > 1


def _repeats(later: Record, earlier: Record) -> bool:
    """Whether newer code, as after an upgrade, got the same result from the same weights."""

    def result(record: Record) -> tuple[object, ...]:
        outcome = (record.metrics, record.slices) if record.metrics else record.hashes["predictions"]
        return record.model, record.seed, conditions(record), outcome

    return (
        later.hashes.get("weights") == earlier.hashes.get("weights")
        and later.hashes.get("code") != earlier.hashes.get("code")
        and later.created > earlier.created
        and all(later.settings.get(key, value) == value for key, value in earlier.settings.items())
        and result(later) == result(earlier)
    )


def find(
    name: str | Path | Run,
    root: Path,
    *,
    benchmark: str | None = None,
    split: str | None = None,
    protocol: str | None = None,
) -> list[Run]:
    """A run's folder, or a model name that stands for its runs over seeds. An ambiguous name is refused."""
    return find_each([name], root, benchmark, split, protocol)[0]


def find_each(
    names: Sequence[str | Path | Run], root: Path, benchmark: str | None, split: str | None, protocol: str | None
) -> list[list[Run]]:
    """As `find`, where a name is taken to mean its runs under the conditions that all the names share."""
    meanings = []
    for name in names:
        named = _named(name, root)
        fitting = (run for run in named if matches(run.record, benchmark, split, protocol))
        meanings.append([named] if _folder(name, root) else group_by_seed(fitting))
        if not meanings[-1]:
            raise UsageError(f"{name} has no finished run on that benchmark, split and protocol in {root}.")

    def place(group: list[Run]) -> str:
        # Not the annotations: a name must never fall back to its run on labels that have since been corrected.
        return digest(conditions(group[0].record) | {"annotations": None})

    shared = set.intersection(*(set(map(place, groups)) for groups in meanings))
    return [
        _only(name, [group for group in groups if place(group) in shared] or groups)
        for name, groups in zip(names, meanings, strict=True)
    ]


def _only(name: str | Path | Run, groups: Sequence[list[Run]]) -> list[Run]:
    if len(groups) == 1:
        return groups[0]
    records = [group[0].record for group in groups]
    names = [record.model for record in records]
    for keys in (("benchmark",), ("split", "protocol", "edition", "synthetic"), ("annotations",)):
        names = told_apart(names, [{key: conditions(record)[key] for key in keys} for record in records])
    listed = "".join(
        f"\n  {group[0].folder}  {group[0].record.created.astimezone():%Y-%m-%d %H:%M}  {label}"
        for group, label in zip(groups, labels(records, names), strict=True)
    )
    raise UsageError(
        f"{name} stands for runs that differ in more than the seed. Give a folder or a longer name from this list, "
        f"narrow it down with --benchmark, --split or --protocol, or delete what is out of date:{listed}"
    )


def select(
    names: Sequence[str | Path | Run], root: Path, benchmark: str | None, split: str | None, protocol: str | None
) -> list[Run]:
    """Every run that any of the names stands for, oldest first. With no name, all of them."""
    runs = [run for name in names for run in _named(name, root)] if names else all_runs(root)
    chosen = {run.folder.resolve(): run for run in runs if matches(run.record, benchmark, split, protocol)}
    return sorted(chosen.values(), key=lambda run: run.record.created)


def _folder(name: str | Path | Run, root: Path) -> Path | None:
    if isinstance(name, Run):
        return name.folder
    return next((folder for folder in (Path(name), root / name) if (folder / RECORD).is_file()), None)


def _named(name: str | Path | Run, root: Path) -> list[Run]:
    """A model's name may be followed by settings, as tables show them: `mfas k=5`."""
    if folder := _folder(name, root):
        run = name if isinstance(name, Run) else Run.open(folder)
        run.require_complete()
        return [run, *run.other_seeds]
    runs = all_runs(root)
    if not runs:
        raise HarnessError(
            f"{name} is not a run's folder, and {root.resolve()} holds no finished runs. Start with `harness run`."
        )
    models = dict.fromkeys(run.record.model for run in runs)
    model, *pairs = [str(name)] if str(name) in models else re.split(r" +(?=\w+=)", str(name))
    if model not in models:
        raise unknown("run or model", model, models)
    runs = [run for run in runs if run.record.model == model]
    named = [run for run in runs if all(_has(run.record, pair) for pair in pairs)]
    if not named:
        raise UsageError(f"No run of {model} in {root} has {' '.join(pairs)}. `harness table` shows what there is.")
    return named


def labels(records: Sequence[Record], names: Sequence[str] | None = None) -> list[str]:
    """Each model's name, followed by just enough to tell it from the others of that name."""
    names = list(names or (record.model for record in records))
    for describe in (lambda record: record.settings, lambda record: {"start": record.start}, method, _described):
        names = told_apart(names, [describe(record) for record in records])
    return names


def told_apart(names: Sequence[str], variants: Sequence[dict[str, Any]]) -> list[str]:
    """Add to each name that occurs more than once what differs between its variants."""
    longer = list(names)
    for name in set(names):
        same = [position for position, other in enumerate(names) if other == name]
        for position, difference in zip(same, differences([variants[position] for position in same]), strict=True):
            longer[position] = f"{name} {difference}".rstrip()
    return longer


def _described(record: Record) -> dict[str, Any]:
    return method(record) | {"seed": record.seed, "weights": record.hashes.get("weights")}


def _has(record: Record, pair: str) -> bool:
    """Whether `key=value` is true of the run. A key that it lacks counts as None, as labels show it."""
    key = pair.partition("=")[0]
    return _meaning(pair) == _meaning(_pair(key, (conditions(record) | _described(record)).get(key)))


def _meaning(pair: str) -> float | str:
    value = pair.partition("=")[2]
    try:
        return float(value)
    except ValueError:
        return value.casefold() or "none"


class Placed(Protocol):
    benchmark: str
    split: str
    protocol: str


def matches(placed: Placed, benchmark: str | None, split: str | None, protocol: str | None) -> bool:
    """`direct` stands for `direct/test`, and `val` for every validation split."""
    return (
        (benchmark is None or Path(benchmark.lower()) == Path(placed.benchmark.lower()))
        and (split is None or split.lower() in (placed.split, placed.split.removesuffix("/test"), part(placed.split)))
        and protocol in (None, placed.protocol)
    )


def differences(variants: list[dict[str, Any]]) -> list[str]:
    """For each variant, the `key=value` pairs that tell it from the others."""
    keys = dict.fromkeys(key for variant in variants for key in variant)
    varied = [key for key in keys if any(variant.get(key) != variants[0].get(key) for variant in variants)]
    return [" ".join(_pair(key, variant.get(key)) for key in varied) for variant in variants]


def _pair(key: str, value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    is_hash = len(text) == 32 and set(text) <= set("0123456789abcdef")
    return f"{key}={text[:8] if is_hash else text}"
