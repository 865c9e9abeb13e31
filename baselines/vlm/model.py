"""`hf:NAME`: a video-text model from the Hugging Face hub or a folder, asked in words."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from baselines.pretrained import loading, whole_network
from baselines.vlm.generation import Generator, SharingGenerator, Video
from baselines.vlm.views import Pictures, Timing
from harness import settings as typed
from harness.benchmarks.choices import LETTERS
from harness.console import notice
from harness.hashing import digest, file_digest
from harness.model import Assets, Encoded, Model, Setup
from harness.samples import Prediction, Query

MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model")
REMEDY = (
    "Give a folder or a hub name of a whole video-text model that transformers implements itself, such as "
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct. A model's own code is never run."
)


class Prompting(typed.Settings, frozen=True):
    source: str = ""
    """A name on the hub, or a folder: what follows `hf:`."""
    revision: str = "main"
    frames: typed.Positive = 16
    longest_side: typed.Positive = 512
    """Larger frames are shrunk to this before the model's own processor sees them."""
    prompt: str = "{question}\nAnswer with a single word or a short phrase."
    choice_prompt: str = "{question}\n{choices}\nAnswer with the letter of the best option."
    max_new_tokens: typed.Positive = 32
    dtype: Literal["float32", "bfloat16"] = "float32"
    """Of the weights. bfloat16 halves the memory, and computes in bfloat16 whatever the run's precision."""
    share_prefix: bool = True

    def __post_init__(self) -> None:
        for name, fields in {"prompt": ["{question}"], "choice_prompt": ["{question}", "{choices}"]}.items():
            if not all(field in getattr(self, name) for field in fields):
                raise ValueError(f"{name} must hold {' and '.join(fields)}")

    def text(self, query: Query) -> str:
        choices = "\n".join(f"{letter}. {choice}" for letter, choice in zip(LETTERS, query.choices, strict=False))
        # A shell passes a line break as the two characters \n. Other braces in a prompt stay as they are.
        template = (self.choice_prompt if choices else self.prompt).replace("\\n", "\n")
        return query.text.join(part.replace("{choices}", choices) for part in template.split("{question}"))


class VideoLanguageModel(Model):
    """It has no checkpoint, so its constructor loads the weights that `prepare` pinned."""

    Settings = Prompting
    batch_size = 16

    @classmethod
    def prepare(cls, settings: Prompting, setup: Setup) -> Assets:
        folder = Path(settings.source).expanduser()
        if folder.is_dir():
            files = sorted(path for path in folder.iterdir() if path.suffix in MODEL_FILES)
            content = digest([(path.name, file_digest(path)) for path in files])
            return {"files": content, "start": f"files {content[:8]}"}
        with loading(f"hf:{settings.source}, which is no folder, from the hub", REMEDY):
            config = hf_hub_download(settings.source, "config.json", revision=settings.revision)
        # The hub's cache names a snapshot's folder after its commit.
        commit = Path(config).parent.name
        return {"revision": commit, "start": f"hub revision {commit[:12]}"}

    def __init__(self, settings: Prompting, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.network, processor = _load(settings, assets.get("revision"))
        pictures = Pictures(count=settings.frames, size=settings.longest_side)
        self.views = {"pictures": pictures, "timing": Timing(pictures)}
        shares = settings.share_prefix and SharingGenerator.suits(self.network)
        if settings.share_prefix and not shares:
            notice(f"{settings.source} answers one question at a time: its architecture cannot share a video's prefix.")
        self.generator = (SharingGenerator if shares else Generator)(self.network, processor, settings.max_new_tokens)

    def encode(self, units: Mapping[str, Tensor]) -> list[Any]:
        # On the CPU, the processor gives the same pixels on any machine.
        videos = map(as_video, units["pictures"].cpu(), units["timing"].tolist())
        with self._precision():
            return [self.generator.watch(video) for video in videos]

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> list[Prediction]:
        with self._precision():
            replies = self.generator.answer([units[0] for units in encoded], list(map(self.settings.text, queries)))
        return [Prediction(reply) for reply in replies]

    def _precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, enabled=False) if self.settings.dtype == "bfloat16" else nullcontext()


def as_video(pictures: Tensor, timing: Sequence[float]) -> Video:
    rate, length, *taken = timing
    metadata = {
        "fps": rate,
        "total_num_frames": int(length),
        "duration": length / rate,
        "frames_indices": [int(number) for number in taken],
    }
    return Video(pictures.movedim(-1, 1), metadata)


def _load(settings: Prompting, revision: str | None) -> tuple[Any, Any]:
    source = settings.source if revision else Path(settings.source).expanduser()
    options = {"revision": revision or "main", "trust_remote_code": False}
    with loading(f"hf:{settings.source}", REMEDY):
        processor = AutoProcessor.from_pretrained(source, **options)
        if not hasattr(processor, "video_processor") or not processor.chat_template:
            raise ValueError("it has no processor for videos, or no chat template")
        network = whole_network(AutoModelForImageTextToText, source, dtype=getattr(torch, settings.dtype), **options)
    if network.config.model_type == "smolvlm":
        # Under autocast, transformers 5.17 fails to put float16 pictures among float32 words.
        network.base_model.connector.register_forward_hook(lambda _module, _inputs, rows: rows.to(network.dtype))
    return network, processor
