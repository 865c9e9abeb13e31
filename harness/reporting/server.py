"""The scores that a challenge server gave a run, in a file of the run's folder."""

from msgspec import Struct

from harness.errors import HarnessError
from harness.files import read_bytes, write_json
from harness.runs.record import Run, parse_versioned

FORMAT = 1
FILE = "server.json"


class _Scores(Struct):
    format: int
    predictions: str
    """The digest of the predictions that were scored."""
    metrics: dict[str, float]


def save_scores(run: Run, metrics: dict[str, float]) -> None:
    write_json(run.folder / FILE, _Scores(FORMAT, run.record.hashes["predictions"], metrics))


def server_scores(run: Run) -> dict[str, float]:
    path = run.folder / FILE
    if not path.is_file():
        return {}
    scores = parse_versioned(read_bytes(path), _Scores, path, FORMAT)
    if scores.predictions != run.record.hashes["predictions"]:
        raise HarnessError(f"{path} holds the scores of other predictions. Delete it, or use `harness attach` again.")
    return scores.metrics
