"""Synthetic conversations in the files of Ego4D's social tasks.

A clip is a row of short scenes with one drawn face. The face looks at the camera or aside, its mouth moves or rests,
and a voice or a hiss is heard. It speaks when mouth and voice go together, and talks to the wearer when it also looks.
Looking and speaking are labelled in every scene, talking to me in only a few of the training scenes.
"""

import wave
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from harness.files import write_json
from harness.hashing import digest, seed_from
from harness.media.audio import FPS, RATE
from harness.media.faces import CROP_SIDE
from harness.synthetic.encode import write_video
from harness.synthetic.part import DemoPart, Step

FRAMES = 18
SIDE, HEIGHT, WIDTH = 40, 64, 96
KINDS = [(1, 1, 1), (0, 1, 1), (1, 1, 0), (1, 1, 1), (0, 0, 0), (1, 1, 0), (1, 1, 1), (0, 0, 1), (1, 0, 1), (0, 1, 0)]
"""Whether the face looks, its mouth moves, and a voice is heard."""


@dataclass(frozen=True)
class Scene:
    looking: bool
    speaking: bool
    faces: list[Image.Image]
    sound: np.ndarray


def write(folder: Path, tiny: bool) -> None:
    root = folder / "v2"
    sizes = {"train": (1, 4), "val": (2, 4)} if tiny else {"train": (16, 20), "val": (30, 4)}
    for split, (clips, per_clip) in sizes.items():
        scenes = _scenes(split)
        videos = []
        for number in range(clips):
            name, talks = f"social-{split}-{number:02}", split == "val" or number < 4
            clip = _write_clip(root / "clips" / f"{name}.mp4", [next(scenes) for _ in range(per_clip)], talks)
            videos.append({"video_uid": f"video-{name}", "split": split, "clips": [clip]})
        write_json(root / "annotations" / f"av_{split}.json", {"version": "synthetic", "videos": videos}, indent=0)
    hidden: dict[str, Any] = {
        "clip_uid": "social-test-00",
        "camera_wearer": None,
        "persons": [],
        "social_segments_talking": None,
    }
    videos = [{"video_uid": "video-social-test-00", "split": "test", "clips": [hidden]}]
    write_json(root / "annotations" / "av_test_unannotated.json", {"version": "synthetic", "videos": videos})
    for number, scene in zip(range(3 if tiny else 10), _scenes("test"), strict=False):
        _write_crops(root / "social_test", number, scene, frames=range(1, 4 if tiny else FRAMES))


def _scenes(split: str) -> Iterator[Scene]:
    rng = np.random.default_rng(seed_from("social", split))
    time = np.arange(FRAMES * RATE // FPS) / RATE
    for looking, mouthing, voiced in cycle(KINDS):
        skin, gaze = tuple(rng.integers(130, 240, 3)), 0 if looking else rng.choice([-4, 4])
        rhythm = rng.uniform(4, 6)
        opening = 1 + mouthing * (4.5 + 2.5 * np.sin(2 * np.pi * rhythm * np.arange(FRAMES) / FPS))
        harmonics = np.sin(2 * np.pi * rng.uniform(150, 250) * np.outer(time, [1, 2, 3])).sum(axis=1)
        voice = voiced * 0.1 * harmonics * (1.2 + np.sin(2 * np.pi * rhythm * time))
        faces = [_face(skin, gaze, height) for height in opening]
        yield Scene(bool(looking), bool(mouthing and voiced), faces, voice + rng.normal(0, 0.02, len(time)))


def _face(skin: tuple[int, ...], gaze: int, opening: float) -> Image.Image:
    face = Image.new("RGB", (SIDE, SIDE), (70, 70, 90))
    draw = ImageDraw.Draw(face)
    draw.rounded_rectangle((0, 0, SIDE - 1, SIDE - 1), 8, skin)
    for eye in (11, 29):
        draw.rectangle((eye - 7, 5, eye + 7, 12), "white")
        draw.rectangle((eye + gaze - 3, 5, eye + gaze + 3, 12), "black")
    draw.ellipse((11, 28 - opening, 29, 28 + opening), (70, 10, 20))
    return face


def _write_clip(path: Path, scenes: list[Scene], talks: bool) -> dict[str, Any]:
    rng = np.random.default_rng(seed_from(path.name))
    pictures, tracks, spans = [], [], []
    for number, scene in enumerate(scenes):
        x, y = int(rng.integers(8, WIDTH - SIDE - 8)), int(rng.integers(4, HEIGHT - SIDE - 8))
        for face in scene.faces:
            picture = np.full((HEIGHT, WIDTH, 3), (70, 70, 90), np.uint8)
            picture[y : y + SIDE, x : x + SIDE] = np.asarray(face)
            pictures.append(picture)
        first, last = number * FRAMES + 1, (number + 1) * FRAMES - 1
        frames = [frame for frame in range(first, last + 1) if frame != first + 8]
        boxes = [{"x": x, "y": y, "width": SIDE, "height": SIDE, "frame": frame} for frame in frames]
        tracks.append({"track_id": f"track_{number}", "track": boxes})
        at_me = scene.looking and scene.speaking
        span = {"start_frame": first, "end_frame": last, "start_time": first / FPS, "end_time": last / FPS}
        spans.append({**span, "person": "1", "target": "0" if at_me else None, "is_at_me": at_me})
    write_video(path, pictures, audio=np.concatenate([scene.sound for scene in scenes]))
    wearer = {"person_id": "0", "camera_wearer": True, "tracking_paths": [], "voice_segments": []}
    voice = [span for span, scene in zip(spans, scenes, strict=True) if scene.speaking]
    other = {"person_id": "1", "camera_wearer": False, "tracking_paths": tracks, "voice_segments": voice}
    return {
        "clip_uid": path.stem,
        "camera_wearer": wearer,
        "persons": [wearer, other],
        "social_segments_talking": spans if talks else [],
        "social_segments_looking": [span for span, scene in zip(spans, scenes, strict=True) if scene.looking],
    }


def _write_crops(root: Path, number: int, scene: Scene, frames: range) -> None:
    segment = root / "final_test_data" / digest("segment", number)
    track = root / "videos_challenge" / "video-social-test-00" / f"track_{number}"
    for folder in (segment / "face", segment / "audio", track):
        folder.mkdir(parents=True, exist_ok=True)
    for frame in frames:
        crop = scene.faces[frame].resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR)
        crop.save(segment / "face" / f"{frame}.jpg")
        crop.save(track / f"{frame:05}_{digest('crop', number, frame)[:12]}.jpg")
    with wave.open(str(segment / "audio" / "aud.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((scene.sound[: -RATE // FPS] * 32767).astype("<i2").tobytes())


_LOOKING, _SPEAKING = Step("lam-bilstm", "lam", ["val", "test"]), Step("asd-talknet", "asd", ["val"])
LAM = DemoPart(write, [_LOOKING])
ASD = DemoPart(write, [_SPEAKING])
TTM = DemoPart(
    write,
    [
        Step("ttm-random", "ttm", ["val"]),
        Step("ttm-bilstm", "ttm", ["val", "test"]),
        _LOOKING,
        _SPEAKING,
        Step("translator-ttm", "ttm", ["val", "test"]),
        Step("translator-ttm", "ttm", ["val"], {"auxiliaries": []}),
    ],
    rivals=["translator-ttm", "ttm-bilstm"],
)
