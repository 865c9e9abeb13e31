"""Miniatures of QAEgo4D-Closed and EgoSchema. Each clip shows a square, and the questions ask for its colour."""

from pathlib import Path

import numpy as np

from harness.files import write_json
from harness.synthetic.encode import write_video
from harness.synthetic.part import DemoPart, Step

COLOURS = {
    "red": (230, 20, 20),
    "green": (20, 200, 20),
    "blue": (20, 20, 230),
    "yellow": (230, 230, 20),
    "white": (240, 240, 240),
}
FRAMES, SIZE = 8, 32


def _clip(path: Path, rng: np.random.Generator) -> tuple[str, str]:
    """Write a clip, and return the colours of its square and of the wall behind."""
    square, wall = rng.choice(list(COLOURS), 2, replace=False).tolist()
    pictures = np.full((FRAMES, SIZE, SIZE, 3), COLOURS[wall], np.uint8)
    for step, picture in enumerate(pictures):
        picture[8:24, 4 + step : 20 + step] = COLOURS[square]
    write_video(path, pictures)
    return square, wall


def _choices(answer: str, count: int, rng: np.random.Generator) -> list[str]:
    others = rng.permutation([colour for colour in COLOURS if colour != answer])[: count - 1]
    return rng.permutation([answer, *others]).tolist()


def write_closed(folder: Path, tiny: bool) -> None:
    rng = np.random.default_rng(0)
    clips = []
    for number in range(3 if tiny else 20):
        uid = f"closed-{number:03}"
        answers = _clip(folder / "videos" / f"{uid}.mp4", rng)
        conversations = [
            {"question": f"What colour was the {thing}?", "choices": _choices(answer, 4, rng), "answer": answer}
            for thing, answer in zip(("square", "wall"), answers, strict=True)
        ]
        clips.append({"video_id": uid, "conversations": conversations})
    write_json(folder / "test_mc.json", clips)


def write_egoschema(folder: Path, tiny: bool) -> None:
    rng = np.random.default_rng(0)
    questions, answers, origins = [], {}, {}
    for number in range(6 if tiny else 40):
        uid = f"question-{number:03}"
        square, _ = _clip(folder / "videos" / f"{uid}.mp4", rng)
        choices = _choices(square, 5, rng)
        options = {f"option {position}": f"C moves a {colour} square." for position, colour in enumerate(choices)}
        questions.append({"q_uid": uid, "question": "What does C do throughout the video?", **options})
        origins[uid] = {"video_uid": f"video-{number // 4:03}"}
        if number % 2 == 0:
            answers[uid] = choices.index(square)
    write_json(folder / "questions.json", questions)
    write_json(folder / "subset_answers.json", answers)
    write_json(folder / "uid_to_ego4d.json", origins)


QAEGO4D_CLOSED = DemoPart(write_closed, [Step("most-likely", "qaego4d-closed", ["test"])])
EGOSCHEMA = DemoPart(write_egoschema, [Step("most-likely", "egoschema", ["val", "test"])])
