"""`harness validate`: check a submission file offline."""

from dataclasses import dataclass
from pathlib import Path

from harness.challenges import check_file, format_of
from harness.memory import collecting_rarely
from harness.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Validation:
    file: Path
    benchmark: str
    split: str
    n: int
    """The samples of the split."""
    valid: bool
    errors: list[str]
    slips: list[str]
    """Values that a server would take, but that are almost surely in the wrong unit. They fail the check too."""
    notes: list[str]

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        verdict = "a valid" if self.valid else "not a valid"
        heading = f"{self.file} is {verdict} submission for the {self.n:,} samples of {self.benchmark} {self.split}."
        return "\n  ".join([heading, *self.errors, *self.slips, *(f"Note: {note}" for note in self.notes)])


@collecting_rarely()
def validate(
    file: PathLike, benchmark: str, split: str = "test", *, data: PathLike | None = None, edition: str | None = None
) -> Validation:
    """Check anyone's file against the annotations. Faults in the file are returned, not raised."""
    format_of(benchmark)
    opened = Workspace.open().benchmark(benchmark, data, edition=edition)
    split = opened.full_split(split, "test")
    samples = opened.samples(split)
    found = check_file(Path(file), opened, split, samples)
    return Validation(Path(file), opened.name, split, len(samples), found.valid, found.errors, found.slips, found.notes)
