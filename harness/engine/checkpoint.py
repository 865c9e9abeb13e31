"""Our checkpoint: one safetensors file whose header says what it is and what it was trained on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from safetensors import SafetensorError, safe_open

from harness.errors import HarnessError
from harness.files import read_bytes, read_jsonl, replacing, slug, to_json, write_bytes
from harness.hashing import digest
from harness.runs.record import parse_versioned
from harness.samples import Sample
from harness.splits import family, with_part

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

    from harness.benchmarks.base import Benchmark
    from harness.workspace import PathLike

FORMAT = 1
FILE, HISTORY, ASKED = "model.safetensors", "history.jsonl", "asked.txt"
_KEY = "ego-harness"

Seen = dict[str, dict[str, str]]
"""For each training split behind the weights, the content key of each sample by its id."""


class Info(Struct, kw_only=True):
    format: int = FORMAT
    model: str
    file: str | None = None
    """For a model that was given as a file, its path from the runs folder. Two files may hold one class name."""
    code: str | None = None
    """A digest of the model's code when it was trained."""
    annotations: str | None = None
    """A digest of the training samples and their labels."""
    parents: str | None = None
    """A digest of the `lineage` of the checkpoints that it started from or was built on."""
    settings: dict[str, Any]
    """Among them `batch_size`, the global batch."""
    assets: dict[str, Any]
    seed: int
    start: str
    benchmark: str
    split: str
    edition: str
    synthetic: bool
    seen: Seen
    precision: str
    ranks: int
    epoch: int = 0
    metrics: dict[str, float | None] = {}
    """The validation scores that this epoch was chosen by."""

    @property
    def place(self) -> str:
        return f"{'synthetic ' * self.synthetic}{self.benchmark} {self.split}"

    @property
    def lineage(self) -> str:
        """Equal for trainings that differ only in their own seed, and in those of their parents."""
        return digest(self.model, self.settings, self.start, self.code, self.annotations, self.parents)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    info: Info | None
    """None for an official file, which says nothing about itself."""

    @classmethod
    def open(cls, path: PathLike | Checkpoint) -> Checkpoint:
        if isinstance(path, Checkpoint):
            return path
        path = Path(path).expanduser()
        if path.is_dir():
            path /= FILE
        if not path.is_file():
            raise HarnessError(f"There is no checkpoint at {path}. Check the path.")
        if not is_safetensors(path):
            return cls(path, None)
        try:
            with safe_open(path, "numpy") as file:
                header = (file.metadata() or {}).get(_KEY)
        except SafetensorError:
            raise HarnessError(
                f"{path} is damaged or cut short. Copy it again, or delete it and train again."
            ) from None
        return cls(path, parse_versioned(header.encode(), Info, path, FORMAT) if header else None)

    @property
    def history(self) -> pd.DataFrame:
        """The loss and the validation scores after each epoch."""
        import pandas as pd

        return pd.json_normalize(read_jsonl(self.path.with_name(HISTORY)))

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r})"


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(9)
    return start[5:] == b"\0\0\0{"


def save_checkpoint(path: Path, weights: Mapping[str, Tensor], info: Info) -> None:
    from safetensors.torch import save_file

    # Copies, because safetensors refuses tied tensors.
    tensors = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in weights.items()}
    with replacing(path) as scratch:
        scratch.touch()
        usual = scratch.stat().st_mode
        try:
            save_file(tensors, scratch, {_KEY: to_json(info).decode()})
        except SafetensorError as error:
            raise OSError(str(error)) from None
        # safetensors makes its files private, which would keep a checkpoint from a user's colleagues.
        scratch.chmod(usual)


def trained_in(folder: Path, model: str) -> list[tuple[Checkpoint, Info]]:
    """A workspace's finished checkpoints of one model, oldest first."""
    paths = sorted(folder.glob(f"{slug(model)}-*/{FILE}"), key=_last_asked)
    return [(each, each.info) for each in map(Checkpoint.open, paths) if each.info and each.info.model == model]


def mark_newest(folder: Path) -> None:
    """In a file of its own, because copying a folder changes its modification times."""
    write_bytes(folder / ASKED, datetime.now(UTC).isoformat(timespec="microseconds").encode())


def _last_asked(path: Path) -> bytes:
    return read_bytes(path.with_name(ASKED)) if path.with_name(ASKED).is_file() else b""


def origin(benchmark: Benchmark, split: str) -> str:
    """Names the division into train, val and test that `split` belongs to."""
    return " ".join(filter(None, [benchmark.name, benchmark.edition, family(split)]))


def merge_seen(*records: Seen) -> Seen:
    merged: Seen = {}
    for trained_on, keys in (item for record in records for item in record.items()):
        earlier = merged.get(trained_on, {})
        # An edited table gives old ids to other samples. Those that lose theirs go on under their key.
        merged[trained_on] = {id if keys.get(id, key) == key else key: key for id, key in earlier.items()} | keys
    return merged


def refuse_if_seen(seen: Seen, source: object, benchmark: Benchmark, split: str, samples: Sequence[Sample]) -> None:
    keys = {sample.id: sample.content_key() for sample in samples} if seen else {}
    train = with_part(split, "train")
    for trained_on, trained in seen.items():
        known = set(trained.values())
        repeated = {id: key for id, key in keys.items() if key in known}
        if repeated and trained_on == origin(benchmark, split) and train != split and train in benchmark.splits:
            # The owners' own division stands, even if it holds one question on both sides.
            now = {sample.id: sample.content_key() for sample in benchmark.samples(train)}
            twins = set(now.values())
            repeated = {
                id: key for id, key in repeated.items() if key not in twins or trained.get(id) == key != now.get(id)
            }
        if repeated:
            raise HarnessError(
                f"{source} has seen {len(repeated):,} of the {len(samples):,} samples of {split} in its training on "
                f"{trained_on}, so its score there would mean nothing. Use a checkpoint trained for this split."
            )
