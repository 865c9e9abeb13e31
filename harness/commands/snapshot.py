"""`harness snapshot`: has any score or output moved since it was committed?"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

import harness
from harness.console import notice
from harness.errors import HarnessError, UsageError
from harness.hashing import digest
from harness.reporting import wording
from harness.reporting.formats import one_line
from harness.reporting.snapshot import Case, Move, Snapshot, Tolerances, case_of, moves
from harness.runs.find import all_runs, told_apart
from harness.runs.record import Record, Run
from harness.workspace import PathLike, Workspace

Wanted = Callable[[str, str], bool]


@dataclass(repr=False)
class Drift:
    file: Path
    cases: int
    moved: list[Move]
    updated: bool

    @property
    def holds(self) -> bool:
        return self.updated or not self.moved

    def __repr__(self) -> str:
        rows = [
            [
                one_line(f"{wording.NONE if cell is None else cell}")[:80]
                for cell in (m.case, m.what, m.was, m.now, m.tolerance)
            ]
            for m in self.moved
        ]
        table = tabulate(rows, ["Run", "What", "Committed", "Now", "Tolerance"], disable_numparse=True) if rows else ""
        cases = wording.count(self.cases, "run")
        if self.updated:
            outcome = f"Wrote {cases} to {self.file}."
        elif self.moved:
            outcome = (
                f"{wording.count(len(rows), 'value')} moved. If that is intended, run `harness snapshot --update`."
            )
        else:
            outcome = f"Nothing moved in {cases} against {self.file}."
        return f"{table}\n\n{outcome}".lstrip()


def snapshot(
    file: PathLike = "results/snapshot.json",
    *,
    update: bool = False,
    registered: bool = False,
    model: str | None = None,
    benchmark: str | None = None,
    runs: PathLike | None = None,
) -> Drift:
    """Compare the workspace's runs, as today's code makes them, with the file; or with `update` rewrite it.

    A file made with `registered` covers the small configuration of every registered model instead.
    """
    path = Path(file)
    if not (update or path.exists()):
        raise HarnessError(f"There is no snapshot at {path}. Make one with `harness snapshot --update`.")
    stored = (
        Snapshot.open(path) if path.exists() else Snapshot(registered=registered, tolerances=Tolerances(), cases={})
    )
    if registered and not stored.registered:
        raise UsageError(f"{path} is a snapshot of a workspace's runs. Give --registered another --file.")

    def wanted(its_model: str, its_benchmark: str) -> bool:
        return model in (None, its_model) and benchmark in (None, its_benchmark)

    committed = {name: case for name, case in stored.cases.items() if wanted(case.model, case.benchmark)}
    current: dict[str, Case] = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Workspace.open(runs).runs
        made = _registered(wanted, Path(scratch)) if stored.registered else _repeated(wanted, root, Path(scratch))
        for name, run in made:
            current[name] = _with_unavailable(case_of(run), committed.get(name), run)
            for key, metric in run.metric_definitions().items():
                stored.tolerances.metrics.setdefault(key, 10**-metric.decimals)
    if not current:
        source = "no registered model" if stored.registered else f"no finished run in {root}"
        raise HarnessError(
            f"There is nothing to compare with {path}: {source} fits. "
            "Check --model and --benchmark, or start with `harness run`."
        )

    moved = [Move(name, "the run", "present", "missing") for name in committed if name not in current]
    for name, case in current.items():
        if name in committed:
            moved += moves(name, committed[name], case, stored.tolerances)
        elif not update:
            moved.append(Move(name, "the run", "missing", "present"))
    if update:
        stored.cases = {name: case for name, case in stored.cases.items() if name not in committed} | current
        stored.save(path)
    return Drift(path, len(current), moved, update)


def _name(record: Record) -> str:
    return f"{record.benchmark} {record.split} {record.protocol} {record.model} seed={record.seed}"


def _registered(wanted: Wanted, scratch: Path) -> Iterator[tuple[str, Run]]:
    from harness.reporting.registered import pairs, small_runs

    return ((_name(run.record), run) for run in small_runs([pair for pair in pairs() if wanted(*pair)], scratch))


def _repeated(wanted: Wanted, root: Path, scratch: Path) -> Iterator[tuple[str, Run]]:
    """The newest run of each configuration, made again in `scratch` unless nothing that it depends on has changed."""
    newest = {digest(_name(run.record), _variant(run.record)): run for run in all_runs(root)}.values()
    names = told_apart([_name(run.record) for run in newest], [_variant(run.record) for run in newest])
    for name, run in zip(names, newest, strict=True):
        record, data = run.record, run.data
        if not wanted(record.model, record.benchmark):
            continue
        if not record.from_file:
            shutil.copytree(run.folder, scratch / run.folder.name)
            run = harness.run(
                record.target or record.model,
                record.split,
                benchmark=record.benchmark,
                checkpoint=run.checkpoint,
                data=data,
                runs=scratch,
                protocol=record.protocol,
                edition=record.edition,
                settings=record.settings,
                seed=record.seed,
                precision=record.precision,
                unreadable_as_wrong=bool(record.unreadable),
            )
        yield name, harness.score(run, data=data, protocol=record.protocol, runs=scratch)


def _variant(record: Record) -> dict[str, object]:
    return {"edition": record.edition, "start": record.start, **record.settings}


def _with_unavailable(case: Case, committed: Case | None, run: Run) -> Case:
    """A metric that this machine cannot compute has not moved: it keeps its committed values, with a notice."""
    kept = committed.scores if committed else {}
    for metric in run.record.unavailable:
        notice(f"{metric} of {run.record.model} is not checked: this machine cannot compute it.")
        case.scores |= {key: score for key, score in kept.items() if key.partition(":")[0] == metric}
    return case
