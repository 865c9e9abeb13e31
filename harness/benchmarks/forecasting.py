"""Ego4D's forecasting tasks: the next twenty actions (LTA), and the verb and noun of one action (AR)."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Struct

from harness.benchmarks.ego4d import Ego4D, download_help
from harness.errors import HarnessError
from harness.metrics.base import Metric
from harness.metrics.forecasting import ACTION_ACCURACIES, EDIT_DISTANCES, NO_LABEL, Action, Future
from harness.samples import Query, Sample, Unit

OBSERVED = 8
"""The challenge's number. It decides which samples exist, so it holds for a model that watches fewer too."""
FUTURE = 20
CANDIDATES = 5
RANKED = 5
"""How many verbs and nouns a recognition lists, the likeliest first."""


class Segment(Struct, gc=False):
    """A row of the annotations: one action."""

    video_uid: str
    clip_uid: str
    action_idx: int
    action_clip_start_frame: int
    action_clip_end_frame: int
    verb_label: int = NO_LABEL
    noun_label: int = NO_LABEL

    @property
    def id(self) -> str:
        return f"{self.clip_uid}_{self.action_idx}"


class SegmentFile(Struct):
    clips: list[Segment]


class Taxonomy(Struct):
    verbs: Annotated[list[str], Meta(min_length=1)]
    nouns: Annotated[list[str], Meta(min_length=1)]


class Forecasting(Ego4D):
    prefix = "fho_lta"
    source = download_help("annotations clips", "FHO")
    expected: str
    """The form of a prediction, in words."""

    def labels_type(self, label: Any) -> Any:
        """The type of a prediction's verbs, or of its nouns, given the type of one."""
        raise NotImplementedError

    def classes(self, split: str) -> Mapping[str, Sequence[str]]:
        return self._classes

    def clips(self, split: str) -> list[list[Segment]]:
        """The actions of each clip in their annotated order, which is not always that of their start times."""
        segments = sorted(self.annotations(split, SegmentFile).clips, key=lambda s: (s.clip_uid, s.action_idx))
        for before, segment in pairwise(segments):
            if (before.clip_uid, before.action_idx) == (segment.clip_uid, segment.action_idx):
                raise self._faulty(split, segment, "occurs twice")
        if split != "test":
            verbs, nouns = (len(names) for names in self._classes.values())
            for segment in segments:
                if not (0 <= segment.verb_label < verbs and 0 <= segment.noun_label < nouns):
                    raise self._faulty(split, segment, f"has no label among the {verbs} verbs and {nouns} nouns")
        return [list(clip) for _, clip in groupby(segments, key=lambda segment: segment.clip_uid)]

    def unit(self, segment: Segment) -> Unit:
        return Unit(self.clip(segment.clip_uid), segment.action_clip_start_frame, segment.action_clip_end_frame)

    def parse(self, value: Any, sample: Sample) -> Any:
        try:
            return msgspec.convert(value, self._prediction_type)
        except msgspec.ValidationError as error:
            raise ValueError(f"expected {self.expected}, as ids of the {self.edition} taxonomy ({error})") from None

    @cached_property
    def _classes(self) -> dict[str, list[str]]:
        taxonomy = self.annotations("taxonomy", Taxonomy)
        return {"verb": taxonomy.verbs, "noun": taxonomy.nouns}

    @cached_property
    def _prediction_type(self) -> Any:
        fields = {
            kind: self.labels_type(Annotated[int, Meta(ge=0, lt=len(names))]) for kind, names in self._classes.items()
        }
        return TypedDict("Labels", fields)  # type: ignore[operator]

    def _faulty(self, split: str, segment: Segment, fault: str) -> HarnessError:
        return HarnessError(
            f"{self.annotation_path(split)}: action {segment.action_idx} of clip {segment.clip_uid} {fault}. "
            "Download the annotations again, all of one version."
        )


def _list_of(item: Any, fewest: int, most: int) -> Any:
    return Annotated[list[item], Meta(min_length=fewest, max_length=most)]


class Anticipation(Forecasting):
    """A sample's units are its observed actions. It holds none of their labels, and no later action's frames."""

    task = "lta"
    expected = f'"verb" and "noun", each {CANDIDATES} lists of {FUTURE}'

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return EDIT_DISTANCES

    def read(self, split: str) -> list[Sample]:
        samples, query = [], Query()
        for clip in self.clips(split):
            units = tuple(self.unit(segment) for segment in clip[:-FUTURE])
            verbs, nouns = tuple(s.verb_label for s in clip), tuple(s.noun_label for s in clip)
            for now in range(OBSERVED, len(units) + 1):
                last, future = clip[now - 1], slice(now, now + FUTURE)
                target = None if split == "test" else Future(verbs[future], nouns[future])
                samples.append(Sample(last.id, units[now - OBSERVED : now], query, target, cluster=last.video_uid))
        return samples

    def unscored(self, split: str) -> set[str]:
        """The official scripts watch two or four actions, so their files begin earlier in each clip."""
        return {segment.id for clip in self.clips(split) for segment in clip[:-FUTURE][: OBSERVED - 1]}

    def remarks(self, split: str) -> list[str]:
        short = sum(len(clip) < OBSERVED + FUTURE for clip in self.clips(split))
        remark = f"{short:,} clips of {split} have fewer than {OBSERVED + FUTURE} actions, and so give no sample."
        return [remark] if short else []

    def labels_type(self, label: Any) -> Any:
        return _list_of(_list_of(label, FUTURE, FUTURE), CANDIDATES, CANDIDATES)

    def wrong(self, sample: Sample) -> dict[str, list[list[int]]]:
        return {kind: [[NO_LABEL] * FUTURE] * CANDIDATES for kind in ("verb", "noun")}


class Recognition(Forecasting):
    task = "ar"
    expected = f'"verb" and "noun", each a list of the likeliest {RANKED}'

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return ACTION_ACCURACIES

    def read(self, split: str) -> list[Sample]:
        return [
            Sample(
                segment.id,
                (self.unit(segment),),
                Query(),
                None if split == "test" else Action(segment.verb_label, segment.noun_label),
                cluster=segment.video_uid,
            )
            for clip in self.clips(split)
            for segment in clip
        ]

    def labels_type(self, label: Any) -> Any:
        return _list_of(label, 1, RANKED)

    def wrong(self, sample: Sample) -> dict[str, list[int]]:
        return {"verb": [], "noun": []}
