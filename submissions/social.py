"""Talking to me and looking at me: a wrapper around one row per face picture."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from submissions.base import EVALAI, Format, MalformedError, is_number, rows, show

VERSION = "1.0"
TEXT, TEXT_OR_INTEGER = (str,), (str, int)


class _Faces(Format):
    """A row's key is its `key_fields` joined by slashes."""

    challenge: ClassVar[str]
    key_fields: ClassVar[Mapping[str, tuple[type, ...]]]

    def document(self, scores: Iterable[tuple[Sequence[str], float]]) -> dict[str, Any]:
        results = [{**dict(zip(self.key_fields, key, strict=True)), "label": 1, "score": p} for key, p in scores]
        return {"version": VERSION, "challenge": self.challenge, "results": results}

    def recognises(self, document: Any) -> bool:
        return isinstance(document, dict) and "results" in document

    def entries(self, document: Any) -> Iterable[tuple[str, Any]]:
        if not self.recognises(document):
            wrapper = f'{{"version": "{VERSION}", "challenge": "{self.challenge}", "results": [...]}}'
            raise MalformedError(f"Expected {wrapper}; found {show.repr(document)}.")
        for name, value in (("version", VERSION), ("challenge", self.challenge)):
            if document.get(name) != value:
                raise MalformedError(f'"{name}" must be "{value}"; found {show.repr(document.get(name))}.')
        for row in rows(document["results"], self.key_fields, ["label", "score"]):
            yield "/".join([str(row[name]) for name in self.key_fields]), {"label": row["label"], "score": row["score"]}

    def fault(self, value: Any, expected: None) -> str | None:
        if not is_number(value["label"]) or value["label"] != 1:
            return "not labelled 1 (label names the class that score is for; it is not the decision)"
        if not is_number(value["score"]):
            return "without a finite number as score"
        if not 0 <= value["score"] <= 1:
            return "scored outside 0 to 1 (give a probability, not a logit or a percentage)"
        return None


class TalkingToMe(_Faces):
    """Expects the frames of each segment that have a face picture.

    With None in their place, as on a labelled split, which is scored by segment, any rows of the segment will do.
    """

    upload = EVALAI.format(1625)
    challenge = "ego4d_talking_to_me"
    key_fields = {"video_id": TEXT, "frame_id": TEXT_OR_INTEGER}

    def write(self, predictions: Mapping[str, Any], expected: Mapping[str, Sequence[int] | None]) -> Any:
        return self.document((key.rsplit("/", 1), predictions[_segment(key)]) for key in self.required(expected, ()))

    def required(self, expected: Mapping[str, Sequence[int] | None], given: Collection[str]) -> Mapping[str, Any]:
        chosen = _by_segment(key for key in given if re.fullmatch(r".*/(0|[1-9][0-9]{0,5})", key))
        return {
            key: None
            for id, frames in expected.items()
            for key in (chosen.get(id, [f"{id}/0"]) if frames is None else (f"{id}/{frame}" for frame in frames))
        }

    def predictions(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
        keys = _by_segment(values)
        # A segment that never shows the face has no row, and so no say in the server's score.
        return {id: _mean([values[key]["score"] for key in keys[id]]) if id in keys else 0.5 for id in expected}


class LookingAtMe(_Faces):
    """A sample's id is `<video_id>/<track_id>/<unique_id>`."""

    upload = EVALAI.format(1624)
    challenge = "ego4d_looking_at_me"
    key_fields = {"video_id": TEXT, "track_id": TEXT_OR_INTEGER, "unique_id": TEXT_OR_INTEGER}

    def write(self, predictions: Mapping[str, Any], expected: Mapping[str, None]) -> Any:
        return self.document((id.split("/"), predictions[id]) for id in expected)

    def predictions(self, values: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
        return {id: value["score"] for id, value in values.items()}


def _segment(key: str) -> str:
    return key.rpartition("/")[0]


def _by_segment(keys: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key in keys:
        groups[_segment(key)].append(key)
    return groups


def _mean(scores: list[float]) -> float:
    # A repeated score must come back to the last bit: rounding would break the ties that mAP groups.
    return scores[0] if len(set(scores)) == 1 else fmean(scores)


TTM, LAM = TalkingToMe(), LookingAtMe()
