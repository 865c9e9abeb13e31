"""Greedy answers from a transformers model: one question at a time, or many from their videos' shared prefixes."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from harness.errors import HarnessError

SHARING = frozenset({"smolvlm", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "llava_onevision", "internvl"})
"""The architectures on which the tests hold a shared prefix to the plain loop. Any other runs the plain loop."""
_PLACEHOLDER = "QUESTIONPLACEHOLDER"
_PER_TOKEN = ("input_ids", "attention_mask", "mm_token_type_ids", "token_type_ids")


@dataclass(frozen=True)
class Video:
    frames: Tensor
    """Bytes [count, 3, height, width]."""
    metadata: Mapping[str, Any]


@dataclass(frozen=True)
class Prefix:
    """A prompt up to the last special token before its question. No tokenizer merges text across such a token."""

    ids: Tensor
    layers: list[tuple[Tensor, Tensor]]
    """Keys and values [1, heads, tokens, width]."""
    position: int
    """Of the next token. With M-RoPE, a video takes up fewer positions than tokens."""
    rest: str
    """The remaining prompt, from the prefix's last token on, with a placeholder for the question."""


class Generator:
    """The plain loop: the whole prompt runs for each question."""

    def __init__(self, network: Any, processor: Any, max_new_tokens: int) -> None:
        self.network, self.processor, self.tokenizer = network, processor, processor.tokenizer
        self.max_new_tokens = max_new_tokens
        # How a model's authors store and return tokens changes no answer.
        network.generation_config.update(cache_implementation=None, return_dict_in_generate=False)
        self._added = self.tokenizer.added_tokens_decoder
        self._controls = [token.content for token in self._added.values() if token.special]
        self._controls.append(str(getattr(processor, "video_token", "<video>")))

    def watch(self, video: Video) -> Any:
        """Whatever the questions about one video share."""
        return video

    def answer(self, watched: Sequence[Any], prompts: Sequence[str]) -> list[str]:
        return [
            self._generate(**self._inputs(video, self._as_text(prompt)))[0]
            for video, prompt in zip(watched, prompts, strict=True)
        ]

    def _as_text(self, prompt: str) -> str:
        """A question that spells a control token, such as `<image>`, must not act as one."""
        for token in self._controls:
            prompt = prompt.replace(token, f"{token[0]} {token[1:]}")
        return prompt.strip()

    def _inputs(self, video: Video, prompt: str) -> Any:
        content = [{"type": "video", "video": video.frames}, {"type": "text", "text": prompt}]
        try:
            inputs = self.processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"do_sample_frames": False, "video_metadata": [dict(video.metadata)]},
            )
        except ValueError as error:
            raise HarnessError(
                f"The model's processor refuses frames of shape {list(video.frames.shape)}: {error}. "
                "Change --set frames or --set longest_side."
            ) from None
        return inputs.to(self.network.device, dtype=self.network.dtype)

    def _generate(self, input_ids: Tensor, **inputs: Any) -> list[str]:
        output = self.network.generate(
            input_ids=input_ids,
            **inputs,
            do_sample=False,
            num_beams=1,
            max_new_tokens=self.max_new_tokens,
            logits_processor=[_refuse_overflow],
        )
        replies = self.tokenizer.batch_decode(output[:, input_ids.shape[1] :], skip_special_tokens=True)
        return [reply.strip() for reply in replies]


class SharingGenerator(Generator):
    """Runs a video's part of the prompt once, then decodes the questions of any videos in one batch."""

    @staticmethod
    def suits(network: Any) -> bool:
        # A sliding window or a recurrent layer would count the padding between a prefix and its question.
        layers = DynamicCache(config=network.config).layers
        return network.config.model_type in SHARING and all(type(layer) is DynamicLayer for layer in layers)

    def watch(self, video: Video) -> Prefix | Video:
        """The video itself where the chat template rules out sharing, as by putting the question first."""
        inputs = self._inputs(video, _PLACEHOLDER)
        ids = inputs["input_ids"][0].tolist()
        length, rest = self._split(ids)
        if not length:
            return video
        position = length
        if hasattr(self.network.base_model, "get_rope_index"):
            position = int(self.network.base_model.get_rope_index(**inputs)[0][0, 0, length])
        cache = DynamicCache(config=self.network.config)
        head = {name: value[:, :length] if name in _PER_TOKEN else value for name, value in inputs.items()}
        self.network(**head, **self._caching(cache), logits_to_keep=1)
        return Prefix(head["input_ids"][0], [(layer.keys, layer.values) for layer in cache.layers], position, rest)

    def answer(self, watched: Sequence[Any], prompts: Sequence[str]) -> list[str]:
        if not all(isinstance(prefix, Prefix) for prefix in watched):
            return super().answer(watched, prompts)
        questions = [
            prefix.ids.new_tensor(self._tokens(prefix.rest.replace(_PLACEHOLDER, self._as_text(prompt)))[1:])
            for prefix, prompt in zip(watched, prompts, strict=True)
        ]
        # Each row is: padding, prefix, padding, question.
        ids = torch.cat([_align_right([prefix.ids for prefix in watched], -1), _align_right(questions, -1)], 1)
        mask = ids >= 0
        shifts = ids.new_tensor([[prefix.position - len(prefix.ids)] for prefix in watched])
        cache = DynamicCache(config=self.network.config)
        for number, layer in enumerate(zip(*(prefix.layers for prefix in watched), strict=True)):
            keys, values = (
                _align_right([state[0].mT for state in states], 0).mT for states in zip(*layer, strict=True)
            )
            cache.update(keys, values, number)
        return self._generate(
            # Padding repeats a token of the prompt, so that a repetition penalty falls on no other.
            torch.where(mask, ids, ids[:, -1:]),
            attention_mask=mask.long(),
            position_ids=(mask.cumsum(1) - 1 + shifts).clamp(min=0),
            **self._caching(cache),
        )

    def _split(self, ids: list[int]) -> tuple[int, str]:
        """The length of a prompt's prefix and the text from its last token on; 0 if no prefix holds the video."""
        visual = {getattr(self.network.config, f"{kind}_token_id", None) for kind in ("image", "video")}
        for start in reversed([place for place, token in enumerate(ids) if token in self._added]):
            rest = self.tokenizer.decode(ids[start:], clean_up_tokenization_spaces=False)
            if _PLACEHOLDER in rest:
                exact = self._tokens(rest) == ids[start:] and visual.isdisjoint(ids[start + 1 :])
                return (start + 1) * exact, rest
        return 0, ""

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _caching(self, cache: Any) -> dict[str, Any]:
        # The supported releases of transformers differ in this argument's name.
        name = "cache" if "cache" in inspect.signature(self.network.forward).parameters else "past_key_values"
        return {name: cache, "use_cache": True}


def _align_right(rows: Sequence[Tensor], fill: int) -> Tensor:
    """Stack tensors that differ in their last dimension, padding each at its start."""
    longest = max(row.shape[-1] for row in rows)
    return torch.stack([F.pad(row, (longest - row.shape[-1], 0), value=fill) for row in rows])


def _refuse_overflow(_ids: Tensor, scores: Tensor) -> Tensor:
    """An overflow must not pass for an answer: the largest of NaNs is just the first token."""
    if not scores.amax(-1).isfinite().all():
        raise FloatingPointError
    return scores
