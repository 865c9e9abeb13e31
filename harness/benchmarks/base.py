"""What every benchmark provides: files to samples, and how predictions of them are scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from harness.errors import HarnessError, UsageError, unknown
from harness.samples import Sample
from harness.splits import with_part

if TYPE_CHECKING:
    from harness.media.view import View
    from harness.metrics.base import Metric

SYNTHETIC_MARK = "SYNTHETIC.txt"


class Benchmark:
    """One edition of a dataset, in the folder `data`, under one protocol."""

    task: ClassVar[str]
    """A model runs on every benchmark whose task it knows."""
    splits: ClassVar[tuple[str, ...]] = ("train", "val", "test")
    protocols: ClassVar[tuple[str, ...]] = ("default", "published")
    slices: ClassVar[Mapping[str, str]] = {}
    """Each tag, in the order of the results table, with the heading that it stands under."""
    source: ClassVar[str] = ""
    """A few lines on how to get the data."""

    def __init__(self, name: str, data: Path, protocol: str = "default", edition: str | None = None) -> None:
        if protocol not in self.protocols:
            raise unknown(f"protocol for {name}:", protocol, self.protocols)
        self.name, self.data, self.protocol = name, data, protocol
        editions = self.editions()
        if edition is not None and edition not in editions:
            raise unknown(f"edition in {data}:", edition, editions)
        self.edition = edition or editions[0]

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        """The first one ranks models and chooses checkpoints."""
        raise NotImplementedError

    def read(self, split: str) -> list[Sample]:
        """The samples of one of `splits`, from the annotations alone: the videos may be absent."""
        raise NotImplementedError

    def parse(self, value: Any, sample: Sample) -> Any:
        """A prediction in its stored form. Raises ValueError, saying what was expected."""
        raise NotImplementedError

    def wrong(self, sample: Sample) -> Any:
        """The worst prediction, which stands in when unreadable media is scored as wrong."""
        raise NotImplementedError

    def editions(self) -> list[str]:
        """The question sets or versions that `data` holds, the default first."""
        return ["original"]

    def location(self) -> Path:
        """Where this edition's annotations were found, if they are searched for below `data`."""
        return self.data

    def footage(self, samples: Sequence[Sample]) -> object:
        """What the samples show, as JSON data that is the same on any machine, where their ids do not settle that."""
        return None

    def classes(self, split: str) -> Mapping[str, Sequence[str]]:
        """The label lists that ship with the data, which official checkpoints index."""
        return {}

    def unscored(self, split: str) -> set[str]:
        """Ids that the annotations have and the split does not score. A file of predictions may hold them."""
        return set()

    def augment(self, sample: Sample, draw: int) -> Sample:
        """A seeded variant of a training sample, for augmentation that moves the target too."""
        return sample

    def view_tags(self, sample: Sample, views: Mapping[str, View]) -> tuple[str, ...]:
        """Slices that depend on what the model was shown."""
        return ()

    def probes(self, quick: bool) -> Sequence[View]:
        """The views that `check` loads of every unit, to see whether it can be read."""
        from harness.media.intact import Intact

        return [Intact(quick)]

    def remarks(self, split: str) -> list[str]:
        """What `check` should tell the user about their copy of the annotations."""
        return []

    def slips(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        """Signs that valid predictions are in the wrong unit. A file with one is refused, and a run says so."""
        return []

    def outcome_remarks(self, samples: Sequence[Sample], predictions: Sequence[Any]) -> list[str]:
        """What a reader of these scores should know, such as how many answers could not be parsed."""
        return []

    def in_edition(self, edition: str) -> Benchmark:
        return self if edition == self.edition else type(self)(self.name, self.data, self.protocol, edition)

    def full_split(self, split: str, part: str) -> str:
        """The split that a name stands for. `part` completes a name such as `direct`."""
        for candidate in (split.lower(), f"{split.lower()}/{part}"):
            if candidate in self.splits:
                return candidate
        families = dict.fromkeys(each.partition("/")[0] for each in self.splits if "/" in each)
        if fitting := [each for each in self.splits if each.endswith(f"/{split.lower()}")]:
            raise UsageError(
                f"{self.name} has several {split} splits: give --split {' or '.join(fitting)}. "
                "If you meant another benchmark, add --benchmark."
            )
        raise unknown(f"split of {self.name}:", split, [*families, *self.splits])

    def sibling(self, split: str, part: str) -> str:
        """The train, val or test part that goes with `split`."""
        if (name := with_part(split, part)) not in self.splits:
            raise HarnessError(f"{self.name} has no {part} split. Its splits are: {', '.join(self.splits)}.")
        return name

    def samples(self, split: str) -> list[Sample]:
        """`read`, checked: a split has samples, and each has an id of its own."""
        samples = self.read(split)
        if not samples:
            raise self.missing(f"The {split} split in {self.data} has no samples.")
        seen = set()
        for sample in samples:
            if sample.id in seen:
                raise self.missing(f"The id {sample.id} occurs twice in the {split} split in {self.data}.")
            seen.add(sample.id)
        return samples

    def missing(self, problem: str) -> HarnessError:
        return HarnessError(f"{problem}\n{self.source}".strip())

    @property
    def synthetic(self) -> bool:
        """Whether the demo wrote this data, so that its scores say nothing about the real benchmark."""
        place = self.location()
        return any((folder / SYNTHETIC_MARK).exists() for folder in (place, *place.parents))
