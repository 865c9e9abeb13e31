"""QAEgo4D-Closed: 500 of QAEgo4D's test questions, each with three wrong answers beside the right one."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from harness.benchmarks.choices import MultipleChoice
from harness.benchmarks.qaego4d import QAEgo4D, question_word
from harness.benchmarks.qaego4d_download import Download
from harness.files import read_json
from harness.hashing import seed_from
from harness.samples import Query, Sample

EDITIONS = {"rekv": "test_mc.json", "groundvqa": "annotations.QaEgo4D_test_close.json"}


class Question(Struct):
    question: str
    answer: str
    choices: list[str]


class RekvClip(Struct):
    video_id: str
    conversations: list[Question]


class GroundVqaQuestion(Struct):
    video_id: str
    sample_id: str
    question: str
    answer: str
    wrong_answers: list[str]
    video_uid: str | None = None


class QAEgo4DClosed(MultipleChoice):
    splits = ("test",)
    slices = {tag: heading for tag, heading in QAEgo4D.slices.items() if heading == "Question word"}
    source = (
        f"Get {EDITIONS['rekv']} as https://github.com/Becomebright/ReKV describes, or {EDITIONS['groundvqa']}\n"
        "from https://github.com/Becomebright/GroundVQA. Put it in the folder that holds QAEgo4D's clips."
    )

    @cached_property
    def download(self) -> Download:
        return Download(self.data)

    def editions(self) -> list[str]:
        return [edition for edition, name in EDITIONS.items() if self.download.find(name)] or ["rekv"]

    def location(self) -> Path:
        return self.download.folder_of(EDITIONS[self.edition])

    def read(self, split: str) -> list[Sample]:
        path = self.download.find(EDITIONS[self.edition])
        if path is None:
            raise self.missing(f"There is no {' or '.join(EDITIONS.values())} in {self.data}, or two folders below it.")
        samples = []
        for id, clip, recording, asked in _rekv(path) if self.edition == "rekv" else _groundvqa(path):
            if asked.choices.count(asked.answer) != 1:
                raise self.missing(f"{path}: the answer of {id} is not exactly one of its choices.")
            samples.append(
                Sample(
                    id,
                    (self.download.unit(clip),),
                    Query(asked.question, tuple(asked.choices)),
                    asked.choices.index(asked.answer),
                    cluster=recording or self.download.recording(clip),
                    tags=(question_word(asked.question),),
                )
            )
        return samples


def _rekv(path: Path) -> Iterator[tuple[str, str, str | None, Question]]:
    """The file fixes the order of the choices, and has no ids."""
    clips: list[RekvClip] = read_json(path, list[RekvClip])
    for clip in clips:
        for position, asked in enumerate(clip.conversations):
            yield f"{clip.video_id}_{position}", clip.video_id, None, asked


def _groundvqa(path: Path) -> Iterator[tuple[str, str, str | None, Question]]:
    """GroundVQA shuffles the choices on every run. Here each question's order follows from its id."""
    rows: list[GroundVqaQuestion] = read_json(path, list[GroundVqaQuestion])
    for row in sorted(rows, key=lambda row: row.video_id):
        order = {choice: seed_from(row.sample_id, choice) for choice in (row.answer, *row.wrong_answers)}
        choices = sorted(order, key=order.__getitem__)
        yield row.sample_id, row.video_id, row.video_uid, Question(row.question, row.answer, choices)
