"""`harness score`: predictions made elsewhere become a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.hashing import code_digest, digest
from harness.memory import collecting_rarely
from harness.runs import journal
from harness.runs.predictions import read_predictions
from harness.runs.record import PREDICTIONS, RECORD, Row, Run
from harness.runs.scoring import finish, is_whole, new_record
from harness.samples import Sample
from harness.workspace import PathLike, Workspace

MADE_BY = ("weights", "code", "training", "trained_on")
"""The hashes that say what made the predictions, however they are scored."""


@collecting_rarely()
def score(
    file: PathLike | Run,
    benchmark: str | None = None,
    split: str | None = None,
    *,
    name: str | None = None,
    seed: int | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
    protocol: str = "default",
    edition: str | None = None,
) -> Run:
    """Score a file of predictions, as the model `name` (by default the file's name).

    Given a run or its folder, it scores that run's predictions again, as under another protocol.
    """
    path = file.folder if isinstance(file, Run) else Path(file)
    earlier = Run.open(path) if (path / RECORD).is_file() else None
    made: dict[str, Any] = {"model": path.stem, "seed": 0}
    if earlier:
        old = earlier.record
        benchmark, split, edition = benchmark or old.benchmark, split or old.split, edition or old.edition
        data = data or earlier.data
        kept = ("model", "target", "settings", "seed", "start", "precision", "device")
        made = {field: getattr(old, field) for field in kept}
        made["checkpoint"] = earlier.checkpoint and str(earlier.checkpoint)
        made["hashes"] = {key: old.hashes[key] for key in MADE_BY if key in old.hashes}
    if benchmark is None or split is None:
        raise UsageError(f"Say what {path} answers: give --benchmark and --split.")
    made |= {field: value for field, value in (("model", name), ("seed", seed)) if value is not None}

    workspace = Workspace.open(runs)
    opened = workspace.benchmark(benchmark, data, protocol, edition)
    split = opened.full_split(split, "test")
    samples = opened.samples(split)
    record = new_record(opened, split, samples, **made)
    view_tags = {}
    if earlier is None:
        lines = read_predictions(path, opened, samples, split)
    else:
        if _asked(earlier.rows) != _asked(samples) or old.hashes.get("footage") != record.hashes.get("footage"):
            raise UsageError(f"{path / PREDICTIONS} answers other samples than {split} in {opened.data} holds.")
        by_id = {line.id: line for line in earlier.lines}
        lines = [by_id[sample.id] for sample in samples]
        view_tags = {row.id: row.view_tags for row in earlier.rows}

    # Without weights, the predictions themselves tell two files of one name apart.
    record.hashes.setdefault("weights", digest(lines))
    record.hashes["scoring"] = code_digest(type(opened))
    stem = workspace.runs / journal.name_of(record, lines)
    with journal.locked(stem):
        run = journal.claim(stem, record, is_whole)
        if run.record.status != "complete":
            finish(run, opened, samples, lines, view_tags)
    return run


def _asked(samples: Sequence[Row | Sample]) -> set[tuple[object, ...]]:
    return {(each.id, each.query.text, each.query.choices, each.query.frames) for each in samples}
