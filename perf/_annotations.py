"""Annotations in the official formats at `scale` times the real size, over links to one tiny video."""

import os
import wave
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.benchmarks.forecasting import Forecasting
from harness.benchmarks.state_change import WINDOW, Windows
from harness.files import write_json
from harness.media.audio import FPS, RATE
from harness.synthetic.encode import write_video
from harness.synthetic.objects import write_annotations
from perf._shared import WORDS

CLIP_FRAMES = 300 * FPS
CLASSES = {"verb": 117, "noun": 521}
# Guesses: the official baselines do not state them.
TRACKS, TRACK_FRAMES, TALKS = 24, 250, 60
"""The face tracks of a clip, the frames of each, and the clip's talking segments."""


def link_videos(folder: Path, names: Iterable[str], frames: int = CLIP_FRAMES) -> None:
    pictures = (np.full((16, 16, 3), number % 256, np.uint8) for number in range(frames))
    source = folder.parent / "source.mp4"
    # Like Ego4D's VP9, it stores its frames in order.
    write_video(source, pictures, audio=np.zeros(frames * RATE // FPS), options={"preset": "ultrafast", "g": "30"})
    folder.mkdir(exist_ok=True)
    for name in dict.fromkeys(names):
        os.link(source, folder / f"{name}.mp4")


def sentences(count: int, words: int) -> list[str]:
    return [" ".join(row) for row in np.random.default_rng(words).choice(WORDS, (count, words)).tolist()]


def qaego4d(folder: Path, scale: int) -> None:
    clips = []
    for split, count in {"train": 10_746, "val": 1_913, "test": 1_854}.items():
        texts = enumerate(zip(sentences(count * scale, 8), sentences(count * scale, 3), strict=True))
        rows = [
            {"video_id": f"{split}{i // 11}", "sample_id": f"{split}_{i}", "question": question, "answer": answer}
            | {"moment_start_frame": 1, "moment_end_frame": 9}
            for i, (question, answer) in texts
        ]
        write_json(folder / f"annotations.{split}.json", rows, indent=0)
        clips += [str(row["video_id"]) for row in rows]
    choices = WORDS[:4]
    asked = [{"question": text, "choices": choices, "answer": choices[len(text) % 4]} for text in sentences(4, 8)]
    closed = [{"video_id": f"test{clip}", "conversations": asked} for clip in range(125 * scale)]
    write_json(folder / "test_mc.json", closed)
    link_videos(folder / "clips", clips, FPS)


def egoschema(folder: Path, scale: int) -> None:
    ids = [f"{number:036}" for number in range(5_031 * scale)]
    options = {f"option {position}": text for position, text in enumerate(sentences(5, 20))}
    texts = zip(ids, sentences(len(ids), 25), strict=True)
    write_json(folder / "questions.json", [{"q_uid": id, "question": text, **options} for id, text in texts])
    write_json(folder / "subset_answers.json", {id: int(id) % 5 for id in ids[: 500 * scale]})
    write_json(folder / "uid_to_ego4d.json", {id: {"video_uid": f"video{int(id) * 2 // 5}"} for id in ids})
    link_videos(folder / "videos", ids, FPS)


def state_change(folder: Path, scale: int) -> None:
    videos, per_video = [], CLIP_FRAMES // WINDOW
    for split, count in {"train": 41_085, "val": 28_348, "test": 28_431}.items():
        rows: list[dict[str, object]] = []
        for number in range(count * scale):
            video, start = f"{split}{number // per_video}", number % per_video * WINDOW
            row: dict[str, object] = {"unique_id": f"{split}-{number:044}", "video_uid": video}
            row |= {"parent_start_frame": start, "parent_end_frame": start + WINDOW}
            row |= {"parent_start_sec": start / FPS, "parent_end_sec": (start + WINDOW) / FPS}
            if split != "test":
                row |= {"state_change": number % 2 == 0, "parent_pnr_frame": start + number % WINDOW}
            rows.append(row)
            videos.append(video)
        write_annotations(folder, Windows.prefix, split, rows)
    link_videos(folder / "v2/full_scale", videos)


def forecasting(folder: Path, scale: int) -> None:
    clips, per_clip, rng = [], 54, np.random.default_rng(0)
    for split, count in {"train": 63_956, "val": 33_149, "test": 16_350}.items():
        rows: list[dict[str, object]] = []
        for number, (verb, noun) in enumerate(rng.integers([*CLASSES.values()], size=(count * scale, 2)).tolist()):
            clip, action = divmod(number, per_clip)
            clips.append(f"{split}{clip:031}")
            row: dict[str, object] = {"video_uid": f"{split}{clip // 2}", "clip_uid": clips[-1], "action_idx": action}
            row |= {"action_clip_start_frame": 150 * action, "action_clip_end_frame": 150 * action + 240}
            rows.append(row if split == "test" else row | {"verb_label": verb, "noun_label": noun})
        write_annotations(folder, Forecasting.prefix, split, rows)
    taxonomy = {f"{kind}s": list(map(str, range(count))) for kind, count in CLASSES.items()}
    write_json(folder / "v2/annotations" / f"{Forecasting.prefix}_taxonomy.json", taxonomy)
    link_videos(folder / "v2/clips", clips)


def social(folder: Path, scale: int) -> None:
    clips = {split: [f"{split}{i:031}" for i in range(n * scale)] for split, n in {"train": 389, "val": 50}.items()}
    content = _conversation()
    for split, names in clips.items():
        videos = [{"video_uid": name, "clips": [{"clip_uid": name, **content}]} for name in names]
        write_json(folder / f"v2/annotations/av_{split}.json", {"videos": videos}, indent=0)
    link_videos(folder / "v2/clips", [*clips["train"], *clips["val"]])
    _link_crops(folder / "v2/social_test", 133 * scale)


def _conversation() -> dict[str, Any]:
    box = {"x": 2.25, "y": 2.25, "width": 10.5, "height": 10.5, "clip_frame": None}
    tracks = [
        {"track_id": f"track_{i}", "track": [box | {"frame": n, "video_frame": n} for n in range(i, i + TRACK_FRAMES)]}
        for i in range(1, CLIP_FRAMES, CLIP_FRAMES // TRACKS)
    ]
    talks = [
        {"start_frame": start, "end_frame": start + 60, "person": "1", "target": None if number % 4 else "0"}
        for number, start in enumerate(range(0, CLIP_FRAMES, CLIP_FRAMES // TALKS))
    ]
    person = {"person_id": "1", "tracking_paths": tracks, "voice_segments": talks}
    return {"persons": [person], "social_segments_talking": talks, "social_segments_looking": talks[::3]}


def _link_crops(root: Path, clips: int) -> None:
    """Every test segment is a link to one folder, and so is every track."""
    segment, track = root / "segment", root / "track"
    for folder in (segment / "face", segment / "audio", track, root / "final_test_data"):
        folder.mkdir(parents=True)
    face = Image.new("RGB", (224, 224))
    for frame in range(45):
        face.save(segment / "face" / f"{frame}.jpg")
    for frame in range(TRACK_FRAMES):
        face.save(track / f"{frame:05}_{frame:032}.jpg")
    with wave.open(str(segment / "audio/aud.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(bytes(4 * RATE))
    for number in range(clips * TALKS):
        (root / "final_test_data" / f"{number:032}").symlink_to(segment.resolve())
    for clip in range(clips):
        (video := root / "videos_challenge" / f"{clip:036}").mkdir(parents=True)
        for number in range(TRACKS):
            (video / f"track_{number}").symlink_to(track.resolve())
