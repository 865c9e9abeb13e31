"""SmolVLM2 with four questions per clip: a shared prefix against a plain transformers loop."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from baselines.vlm.generation import Video
from baselines.vlm.model import Prompting, VideoLanguageModel, as_video
from harness.engine.feed import plain_views
from harness.samples import Query, Unit
from harness.synthetic.encode import write_video

SOURCE = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QUESTIONS = ("What colour is the square?", "Does anything move?", "How many shapes are there?", "Is it dark?")


def watch(model: VideoLanguageModel, path: Path) -> dict[str, torch.Tensor]:
    """A clip's views, as a batch of one."""
    arrays = (view.load(Unit(path), None) for view in plain_views(model))
    return {name: torch.from_numpy(array)[None] for name, array in zip(model.views, arrays, strict=True)}


def plain_loop(network: Any, processor: Any, video: Video, prompts: Sequence[str], max_new_tokens: int) -> list[str]:
    """Generation as a model card shows it."""
    replies = []
    for prompt in prompts:
        content = [{"type": "video", "video": video.frames}, {"type": "text", "text": prompt}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"do_sample_frames": False, "video_metadata": [dict(video.metadata)]},
        ).to(network.device)
        output = network.generate(**inputs, do_sample=False, max_new_tokens=max_new_tokens)
        replies.append(processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip())
    return replies


def plain_answers(model: VideoLanguageModel, clips: Sequence[dict[str, Any]], queries: Sequence[Query]) -> list[str]:
    prompts = [model.settings.text(query) for query in queries]
    videos = [as_video(clip["pictures"][0], clip["timing"][0].tolist()) for clip in clips]
    processor, limit = model.generator.processor, model.settings.max_new_tokens
    return [reply for video in videos for reply in plain_loop(model.network, processor, video, prompts, limit)]


def our_answers(model: VideoLanguageModel, clips: Sequence[dict[str, Any]], queries: Sequence[Query]) -> list[str]:
    encodings = [model.encode(clip) for clip in clips]
    predictions = model.predict([units for units in encodings for _ in queries], [*queries] * len(clips))
    return [prediction.value for prediction in predictions]


@torch.inference_mode()
def measure(scratch: Path, device: str) -> Iterator[tuple[str, float, str]]:
    on_cpu = device == "cpu"
    settings = Prompting(source=SOURCE, frames=2 if on_cpu else 16, max_new_tokens=8)
    model = VideoLanguageModel(settings, {"revision": "main"}).to(device).eval()
    clips = []
    for number in range(1 if on_cpu else 4):
        pictures = np.full((32, 240, 320, 3), 60 * number, np.uint8)
        for step, picture in enumerate(pictures):
            picture[80:160, 6 * step : 6 * step + 80, number % 3] = 255
        write_video(scratch / f"{number}.mp4", pictures)
        clips.append(watch(model, scratch / f"{number}.mp4"))
    queries = [Query(question) for question in QUESTIONS]
    clock = time.process_time if on_cpu else time.perf_counter
    answers, seconds = [], []
    with torch.autocast(torch.device(device).type, torch.float16, enabled=not on_cpu):
        for name, answer in {"plain loop": plain_answers, "shared prefix": our_answers}.items():
            if not on_cpu:
                answer(model, clips, queries)  # Kernels load on first use.
            start = clock()
            answers.append(answer(model, clips, queries))
            seconds.append(clock() - start)
            yield name, seconds[-1] / len(answers[-1]), "CPU s/question" if on_cpu else "s/question"
    yield "speed-up", seconds[0] / seconds[1], "x"
    yield "same answers", 100 * float(np.mean(np.equal(answers[0], answers[1]))), "%"
