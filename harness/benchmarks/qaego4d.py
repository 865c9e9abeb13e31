"""QAEgo4D: open questions about what happened at one moment of an 8-minute clip."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from harness.benchmarks.qaego4d_download import FEATURES, FPS, Download, nlq_name
from harness.benchmarks.questions import OpenQuestions
from harness.errors import HarnessError, MediaError, first_few
from harness.files import read_json
from harness.media.view import Features, View
from harness.metrics.free_text import FREE_TEXT_ACCURACY
from harness.metrics.text import BLEU_4, EXACT_ACCURACY, METEOR, ROUGE_L
from harness.samples import Answer, Query, Sample

if TYPE_CHECKING:
    from harness.metrics.base import Metric

ANSWERS = "answers.json"
EDITIONS = {"original": "annotations.{}.json", "groundvqa": "annotations.QaEgo4D_{}.json"}
QUESTION_WORDS = ("what", "where", "how", "who", "which", "when", "why")
AUXILIARIES = ("did", "do", "does", "is", "are", "am", "was", "were", "have", "has", "had")
YES_NO, OTHER, SEEN, UNSEEN = "yes/no", "other", "evidence seen", "evidence not seen"

Timecode = Annotated[str, Meta(pattern=r"^\d{1,4}:\d\d[.:]\d\d?$")]
"""Minutes, seconds and frames, as `M:SS.FF` or `M:SS:FF`."""


class Annotation(Struct):
    video_id: str
    """Ego4D's clip_uid, despite the name."""
    sample_id: str
    question: str
    answer: str | int
    moment_start_frame: float | None = None
    moment_end_frame: float | None = None
    moment_start: Timecode | None = None
    moment_end: Timecode | None = None
    video_uid: str | None = None

    def evidence(self) -> tuple[float, float] | None:
        if self.moment_start_frame is not None and self.moment_end_frame is not None:
            # These are seconds times 30, and a rounding error must not move a frame out of the window.
            return round(self.moment_start_frame, 6), round(self.moment_end_frame, 6)
        if self.moment_start and self.moment_end:
            return _frame(self.moment_start), _frame(self.moment_end)
        return None


def _frame(timecode: str) -> float:
    minutes, seconds, frames = map(float, re.split("[:.]", timecode))
    return (60 * minutes + seconds) * FPS + frames


def question_word(question: str) -> str:
    """The first question word, so that "In what location" counts as `what`; "Did I ..." is `yes/no`."""
    words = re.findall("[a-z]+", question.lower().replace("whom", "who").replace("whose", "who"))
    if words and words[0] in AUXILIARIES:
        return YES_NO
    return next((word for word in words if word in QUESTION_WORDS), OTHER)


def _file_names(edition: str, splits: Sequence[str]) -> list[str]:
    names = [EDITIONS[edition].format(split) for split in splits]
    return [*names, ANSWERS] if edition == "original" else names


def _number_repeats(annotations: Sequence[Annotation]) -> None:
    """The copy with timecodes repeats two ids. In any other, a repeat is damage and stays an error."""
    counts: Counter[str] = Counter()
    for row in annotations:
        counts[row.sample_id] += 1
        if row.moment_start and counts[row.sample_id] > 1:
            row.sample_id += f"#{counts[row.sample_id]}"


def _clean(text: object) -> str:
    """What the official join does to questions and answers."""
    return str(text).replace("\n", "").replace(",", "").strip()


class QAEgo4D(OpenQuestions):
    slices = {
        **dict.fromkeys((*QUESTION_WORDS, YES_NO, OTHER), "Question word"),
        **dict.fromkeys((SEEN, UNSEEN), "Sampled frames"),
    }
    source = (
        f"Sign the QAEgo4D agreement (https://github.com/lbaermann/qaego4d) to get {ANSWERS}, and the Ego4D licence\n"
        "(https://ego4d-data.org). Then `pip install ego4d` and run\n"
        f"  ego4d -o ROOT --version v1 --datasets annotations clips {FEATURES} --benchmarks EM\n"
        f"Put {ANSWERS} or annotations.{{train,val,test}}.json in ROOT, and give ROOT."
    )

    def __init__(self, name: str, data: Path, protocol: str = "default", edition: str | None = None) -> None:
        self.download = Download(data)
        super().__init__(name, data, protocol, edition)
        if self.edition == "groundvqa" and not self.download.find(EDITIONS[self.edition].format("val")):
            # GroundVQA validates on the test split. Without a val split, training keeps its last epoch instead.
            vars(self).update(splits=("train", "test"))

    @classmethod
    def metrics(cls, protocol: str) -> Sequence[Metric]:
        return FREE_TEXT_ACCURACY if protocol == "free-text" else EXACT_ACCURACY, BLEU_4, METEOR, ROUGE_L

    def editions(self) -> list[str]:
        found = (edition for edition in EDITIONS if self.download.find(*_file_names(edition, self.splits)))
        return list(found) or ["original"]

    def location(self) -> Path:
        return self.download.folder_of(*_file_names(self.edition, self.splits))

    def read(self, split: str) -> list[Sample]:
        path = self._annotation_file(split)
        annotations = self._join(path, split)[0] if path.name == ANSWERS else read_json(path, list[Annotation])
        if blank := [row.sample_id for row in annotations if not str(row.answer).strip() or not row.question.strip()]:
            raise HarnessError(f"{path}: the question or answer of {first_few(blank)} is empty. Get the file again.")
        _number_repeats(annotations)
        clips = {clip: place for place, clip in enumerate(dict.fromkeys(row.video_id for row in annotations))}
        return [
            Sample(
                row.sample_id,
                (self.download.unit(row.video_id, split),),
                Query(row.question),
                Answer(str(row.answer), row.evidence()),
                cluster=row.video_uid or self.download.recording(row.video_id),
                tags=(question_word(row.question),),
            )
            for row in sorted(annotations, key=lambda row: clips[row.video_id])
        ]

    def parse(self, value: Any, sample: Sample) -> str:
        # The official scorer also takes a ranked list, and scores its first answer.
        return super().parse(value[0] if isinstance(value, list) and value else value, sample)

    def view_tags(self, sample: Sample, views: Mapping[str, View]) -> tuple[str, ...]:
        from harness.media.frames import Frames

        [unit], evidence = sample.units, sample.target.evidence
        sampled = [view for view in views.values() if isinstance(view, Frames)]
        if evidence and sampled:
            with suppress(MediaError):
                frames = (frame - unit.start for view in sampled for frame in view.indices(unit, None).tolist())
                return (SEEN if any(evidence[0] <= frame <= evidence[1] for frame in frames) else UNSEEN,)
        return ()

    def remarks(self, split: str) -> list[str]:
        path = self._annotation_file(split)
        if path.name == ANSWERS and (lost := self._join(path, split)[1]):
            return [f"{nlq_name(split)} has no query for {first_few(lost)}, so the official join leaves them out."]
        return []

    def probes(self, quick: bool) -> Sequence[View]:
        features = [Features("slowfast")] if self.download.has_features() else []
        return [*super().probes(quick), *features]

    def _annotation_file(self, split: str) -> Path:
        names = _file_names(self.edition, [split])
        if path := self.download.find(*names):
            return path
        raise self.missing(f"There is no {' or '.join(names)} in {self.data}, or up to two folders below it.")

    def _join(self, path: Path, split: str) -> tuple[list[Annotation], list[str]]:
        """The answers with their NLQ queries, and the ids of those that NLQ lacks."""
        answers: dict[str, str | int] = read_json(path, dict[str, dict[str, str | int]]).get(split, {})
        nlq = self.download.nlq(split)
        if nlq is None:
            raise self.missing(f"{path} holds no questions. They are in {nlq_name(split)}, which {self.data} lacks.")
        queries = {
            f"{annotation.annotation_uid}_{position}": (clip.clip_uid, query)
            for video in nlq.videos
            for clip in video.clips
            for annotation in clip.annotations
            for position, query in enumerate(annotation.language_queries)
        }
        lost = [sample_id for sample_id in answers if sample_id not in queries]
        if len(lost) > len(answers) / 100:
            raise self.missing(
                f"{self.download.find(nlq_name(split))} lacks {len(lost):,} of the {len(answers):,} {split} questions "
                f"that {path} answers ({first_few(lost, 3)}). QAEgo4D needs the annotations of Ego4D v1."
            )
        annotations = []
        for sample_id, (clip_uid, query) in queries.items():
            if query.query and sample_id in answers:
                start, end = (
                    None if time is None else time * FPS for time in (query.clip_start_sec, query.clip_end_sec)
                )
                annotations.append(
                    Annotation(clip_uid, sample_id, _clean(query.query), _clean(answers[sample_id]), start, end)
                )
        return annotations, lost
