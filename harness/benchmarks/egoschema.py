"""EgoSchema: one five-way question about each three-minute clip, for models that were not trained on it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from harness.benchmarks.choices import MultipleChoice
from harness.errors import first_few
from harness.files import read_json
from harness.samples import Query, Sample, Unit

Position = Annotated[int, Meta(ge=0, le=4)]


class Question(Struct, rename=lambda name: name.replace("option_", "option ")):
    q_uid: str
    question: str
    option_0: str
    option_1: str
    option_2: str
    option_3: str
    option_4: str

    @property
    def query(self) -> Query:
        return Query(self.question, (self.option_0, self.option_1, self.option_2, self.option_3, self.option_4))


class Origin(Struct):
    video_uid: str


class EgoSchema(MultipleChoice):
    """`val` is the subset with public answers. `test` is every question, which only the challenge can score."""

    splits = ("val", "test")
    source = (
        "Clone https://github.com/egoschema/EgoSchema for questions.json, subset_answers.json and "
        "uid_to_ego4d.json, and follow its README to download the clips into videos/."
    )

    def read(self, split: str) -> list[Sample]:
        questions: list[Question] = read_json(self._file("questions.json"), list[Question])
        answers: dict[str, int] = {}
        if split == "val":
            answers = read_json(self._file("subset_answers.json"), dict[str, Position])
            questions = [question for question in questions if question.q_uid in answers]
            if absent := sorted(answers.keys() - {question.q_uid for question in questions}):
                raise self.missing(f"questions.json in {self.data} lacks answered questions: {first_few(absent)}.")
        origins: dict[str, Origin] = read_json(self._origins, dict[str, Origin]) if self._origins.is_file() else {}
        return [
            Sample(
                question.q_uid,
                (Unit(self.data / "videos" / f"{question.q_uid}.mp4"),),
                question.query,
                answers.get(question.q_uid),
                cluster=origins.get(question.q_uid, Origin(question.q_uid)).video_uid,
            )
            for question in questions
        ]

    def unscored(self, split: str) -> set[str]:
        return {sample.id for sample in self.read("test")} - {sample.id for sample in self.read(split)}

    def remarks(self, split: str) -> list[str]:
        if self._origins.is_file():
            return []
        return [f"Without {self._origins}, clips of one recording count as independent, which narrows intervals."]

    def full_split(self, split: str, part: str) -> str:
        return super().full_split({"subset": "val", "full": "test"}.get(split.lower(), split), part)

    @property
    def _origins(self) -> Path:
        return self.data / "uid_to_ego4d.json"

    def _file(self, name: str) -> Path:
        if not (self.data / name).is_file():
            raise self.missing(f"{self.data} has no {name}.")
        return self.data / name
