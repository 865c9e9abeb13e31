"""`harness export`: a run's predictions in the format of its challenge."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.challenges import check_document, expectations, format_of, refusal
from harness.errors import HarnessError, UsageError, first_few
from harness.files import to_json, write_bytes
from harness.memory import collecting_rarely
from harness.runs.find import find
from harness.runs.record import RECORD, Run
from harness.runs.scoring import annotations_digest, is_labelled
from harness.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Exported:
    path: Path
    run: Path
    benchmark: str
    split: str
    n: int
    """The samples that the file answers."""
    upload: str | None
    """Where the file goes. None for a labelled split or synthetic data, which no server scores."""
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"Wrote {self.path}: {self.n:,} samples of {self.benchmark} {self.split}, validated."]
        lines += [f"Note: {note}" for note in self.notes]
        if self.upload:
            lines += [f"Upload it at {self.upload}", f"Then record its score: harness attach {self.run} METRIC=VALUE"]
        return "\n".join(lines)


@collecting_rarely()
def export(
    run: PathLike | Run,
    out: PathLike,
    *,
    benchmark: str | None = None,
    split: str | None = None,
    data: PathLike | None = None,
    runs: PathLike | None = None,
) -> Exported:
    """Validate a run's predictions and write them as a submission. Nothing is uploaded.

    `run` is a run, its folder, or the name of a model, which stands for its run on `split` (by default `test`).
    """
    workspace, path = Workspace.open(runs), Path(out)
    chosen = _only_run(run, workspace, benchmark, split or "test")
    record = chosen.record
    format = format_of(record.benchmark, path)
    predictions = {line.id: line.prediction for line in chosen.lines}
    if unread := [id for id, prediction in predictions.items() if prediction is None]:
        raise HarnessError(
            f"{chosen.folder} has no prediction for {len(unread):,} samples whose media could not be read: "
            f"{first_few(unread)}. Mend those files (`harness check` names them) and run it again."
        )

    opened = workspace.benchmark(record.benchmark, data or chosen.data, record.protocol, record.edition)
    samples = opened.samples(record.split)
    if annotations_digest(samples) != record.hashes["annotations"]:
        raise HarnessError(
            f"{opened.data} holds other {record.split} annotations than {chosen.folder} was run on. "
            "Give that copy with --data, or run the model again."
        )
    document = format.write(predictions, expectations(opened, record.split, samples))
    reading = check_document(format, document, opened, record.split, samples)
    if reading.errors:
        raise refusal(f"{chosen.folder} would not make a valid submission, so nothing was written", reading)

    _check_destination(path, format.suffix, opened.data)
    write_bytes(path, document.encode() if isinstance(document, str) else to_json(document))

    notes = [*reading.slips]
    if record.synthetic:
        notes.append(f"The data is synthetic. A file for the real test set goes to {format.upload}")
    if is_labelled(samples):
        notes.append(f"{record.split} is labelled, so this is a rehearsal: `harness score` reads it, no server does.")
    upload = None if record.synthetic or is_labelled(samples) else format.upload
    return Exported(path, chosen.folder, record.benchmark, record.split, len(samples), upload, notes)


def _only_run(run: PathLike | Run, workspace: Workspace, benchmark: str | None, split: str) -> Run:
    found = find(run if isinstance(run, Run) else os.fspath(run), workspace.runs, benchmark=benchmark, split=split)
    if len(found) > 1:
        folders = "".join(f"\n  {each.folder}" for each in found)
        raise UsageError(f"{run} was run with several seeds, and a submission holds one. Give its folder:{folders}")
    return found[0]


def _check_destination(path: Path, suffix: str, data: Path) -> None:
    if path.suffix.lower() != suffix:
        raise UsageError(f"The submission is a JSON file. Give --out a name that ends in {suffix}, not {path}.")
    if path.exists() and (path.name == RECORD or path.resolve().is_relative_to(data)):
        raise UsageError(f"{path} belongs to a run or to the dataset, and would be lost. Give --out another name.")
