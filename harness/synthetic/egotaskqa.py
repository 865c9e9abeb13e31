"""A synthetic EgoTaskQA. In each clip a hand takes one object and then another, while a kettle goes on or off."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.files import write_bytes, write_json
from harness.synthetic.egotaskqa_features import write_features
from harness.synthetic.encode import write_video
from harness.synthetic.part import DemoPart, Step

FRAMES, HEIGHT, WIDTH = 24, 64, 80
CLIPS_PER_RECORDING = 2
OBJECTS = {"cup": (235, 40, 40), "bowl": (40, 70, 240), "bottle": (30, 200, 60)}
PLACES = {"table": (150, 110, 70), "sink": (150, 170, 185), "stove": (50, 50, 55)}
SKIN, LIT, UNLIT, SHIRT = (225, 175, 140), (255, 235, 40), (15, 15, 15), (190, 50, 210)


@dataclass(frozen=True)
class Scene:
    first: str
    last: str
    place: str
    turned_on: bool
    """The kettle goes from off to on, and otherwise from on to off."""
    company: bool

    def film(self, rng: np.random.Generator) -> np.ndarray:
        video = np.empty((FRAMES, HEIGHT, WIDTH, 3), np.uint8)
        texture = rng.integers(-10, 11, (HEIGHT // 8, WIDTH // 8, 1)).repeat(8, 0).repeat(8, 1)
        sway = np.sin(np.arange(FRAMES) / 4 + rng.uniform(0, 6))
        for number, picture in enumerate(video):
            late, x, y = number >= FRAMES // 2, round(3 * sway[number]), round(2 * sway[-number])
            picture[:] = np.roll(texture, x, 1) + PLACES[self.place]
            picture[22 + y : 38 + y, 54 + x : 70 + x] = LIT if late == self.turned_on else UNLIT
            if self.company:
                picture[2 + y : 20 + y, 16 + x : 44 + x] = SHIRT
            picture[50 + y :, 30 - x : 44 - x] = SKIN
            picture[28 + y : 52 + y, 24 - x : 48 - x] = OBJECTS[self.last if late else self.first]
        return video

    def questions(self) -> Iterator[tuple[tuple[str, str], str, str]]:
        """A direct and an indirect wording, the answer, and the tags: type, category, semantic, structural."""
        yes = {True: "yes", False: "no"}
        yield (
            ("Which object did the person get first?", "Which object changed its status in the first action?"),
            self.first,
            "descriptive world object query",
        )
        yield (
            ("What will the person wash next?", "What will the person do next with the last object?"),
            f"Wash {self.last}",
            "prediction intent action query",
        )
        yield (
            ("How did the person start the task?", "How did the person change the first object?"),
            f"Get {self.first}",
            "explanatory world action query",
        )
        yield (
            ("Where are the objects?", "Where is the last object after the last action?"),
            f"on top of {self.place}",
            "descriptive world state query",
        )
        yield (
            ("What is the status of kettle in the end?", "What is the status of kettle after the last action?"),
            "on" if self.turned_on else "off",
            "descriptive world change query",
        )
        yield (
            ("If the person did not touch kettle, is kettle on?", "If the person did not act, is kettle on?"),
            yes[not self.turned_on],
            "counterfactual world state verify",
        )
        yield (
            ("Is the other person present?", "Is the first action visible to the other person?"),
            yes[self.company],
            "descriptive multiagent action verify",
        )


def write(folder: Path, tiny: bool) -> None:
    rng = np.random.default_rng(0)
    scenes = [Scene(*values) for values in itertools.product(OBJECTS, OBJECTS, PLACES, (True, False), (True, False))]
    count = 12 if tiny else 3 * len(scenes)
    clips = {}
    records: list[dict[str, Any]] = []
    for number, choice in enumerate(rng.permutation(3 * len(scenes))[:count]):
        recording, place = divmod(number, CLIPS_PER_RECORDING)
        interval = f"demo-{recording:03}|P1|{40 * place}|{40 * place + 40}"
        scene = scenes[choice % len(scenes)]
        clips[interval] = scene.film(rng)
        write_video(folder / "qa_videos" / f"{interval}.mp4", clips[interval], fps=15)
        for wordings, answer, tags in scene.questions():
            indirect = int(rng.integers(2))
            records.append(_record(len(records), number, interval, wordings[indirect], answer, tags, indirect))

    # As in the real data, both splits divide the same questions. Here no recording crosses a division.
    cycles = {
        "direct": ("test", "val", "train", "train", "train"),
        "indirect": ("train", "train", "test", "val", "train"),
    }
    for family, cycle in cycles.items():
        parts: dict[str, list[dict[str, Any]]] = {"train": [], "val": [], "test": []}
        for record in records:
            parts[cycle[record["video_id"] // CLIPS_PER_RECORDING % len(cycle)]].append(record)
        for part, members in parts.items():
            write_json(folder / "qa" / family / f"{part}_qas.json", members, indent=0)
        write_json(folder / "qa" / family / "vid_intervals.json", list(clips), indent=0)
        counts = Counter(record["answer"].lower() for record in parts["train"])
        answers = ["<UNK0>", "<UNK1>", *(answer for answer, _ in counts.most_common())]
        write_bytes(folder / "qa" / family / "answer_set.txt", "".join(f"{each}\n" for each in answers).encode())
    words = {word.strip("?,") for record in records for word in record["question"].lower().split()}
    write_features(folder, clips, sorted(words))


def _record(id: int, clip: int, interval: str, question: str, answer: str, tags: str, indirect: int) -> dict[str, Any]:
    kind, category, semantic, structural = tags.split()
    reference = "indirect" if indirect else "direct"
    return {
        "question": question,
        "answer": answer,
        "type": [kind],
        "category": [category],
        "semantic": semantic,
        "structural": structural,
        "reference": reference,
        "step": 1 + indirect,
        "program": "",
        "interval": interval,
        "reasoning_type": "$".join([*tags.split(), reference]),
        "video_id": clip,
        "question_id": id,
    }


_MODELS = ("most-likely", "bert", "mfas-no-ppm", "mfas-no-ps", "mfas-no-ha", "mfas")
PART = DemoPart(
    write, [Step(model, "egotaskqa", ["indirect"]) for model in _MODELS], ("main", "ablation"), ("mfas", "bert")
)
