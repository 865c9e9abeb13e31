"""HME (Fan et al., CVPR 2019): memories of the video and of the question, read in several steps."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_packed_sequence

from baselines.classic import official
from baselines.classic.base import WordModel, WordRecipe, batched, unbatched
from baselines.classic.layers import attend, packed
from harness.media.view import Features
from harness.model import Assets, Encoded, Weights
from harness.samples import Query
from harness.settings import Positive

SLOTS = 20
READS = 2
"""Of the three official reasoning steps, the last reads the memories and discards what it read."""


class HMESettings(WordRecipe, frozen=True):
    epochs: Positive = 33


def normal_linear(inputs: int, outputs: int, bias: bool = False, std: float = 0.01) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=std)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class AdditiveAttention(nn.Module):
    def __init__(self, inputs: int, width: int, std: float = 0.01) -> None:
        super().__init__()
        self.key, self.query = normal_linear(inputs, width, std=std), normal_linear(inputs, width, True, std)
        self.score = normal_linear(width, 1, std=std)

    def forward(self, steps: Tensor, query: Tensor, mask: Tensor | None = None) -> Tensor:
        return attend(self.score((self.key(steps) + self.query(query)[:, None]).tanh()).mT, steps, mask)[:, 0]


class Stream(nn.Module):
    """Appearance or motion: two LSTM layers that start from the question's state."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lower, self.upper = nn.LSTM(inputs, width, batch_first=True), nn.LSTM(width, width, batch_first=True)
        self.attention, self.output = AdditiveAttention(2 * width, width), nn.Linear(2 * width, width)

    def forward(self, features: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        """The states of both layers, as [layers, batch, steps, width]."""
        lower, _ = self.lower(features, (hidden[:1], cell[:1]))
        return torch.stack([lower, self.upper(lower, (hidden[1:], cell[1:]))[0]])

    def pool(self, states: Tensor, question: Tensor) -> Tensor:
        return self.output(self.attention(torch.cat([*states], -1), question)).tanh()


class WriteHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.content, self.write = nn.Linear(2 * width, width), nn.Linear(2 * width, SLOTS)
        self.update = nn.Linear(3 * width, width)

    def forward(self, step: Tensor, read: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """What to write into each slot, and the next state."""
        seen = torch.cat([state, step], -1)
        written = self.write(seen).softmax(-1)[..., None] * self.content(seen).relu()[:, None]
        return written, self.update(torch.cat([step, read, state], -1)).relu()


class VideoMemory(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.appearance, self.motion = WriteHead(width), WriteHead(width)
        self.read, self.write = nn.Linear(3 * width, SLOTS), nn.Linear(3 * width, 3)
        self.update = nn.Linear(2 * width, width)

    def forward(self, appearance: Tensor, motion: Tensor) -> Tensor:
        state = appearance_state = motion_state = torch.zeros_like(appearance[:, 0])
        memory, states = state[:, None].expand(-1, SLOTS, -1), []
        for look, move in zip(appearance.unbind(1), motion.unbind(1), strict=True):
            joint = torch.cat([appearance_state, motion_state, state], -1)
            read = attend(self.read(joint)[:, None], memory)[:, 0]
            looked, appearance_state = self.appearance(look, read, appearance_state)
            moved, motion_state = self.motion(move, read, motion_state)
            shares = self.write(joint).softmax(-1).T[..., None, None]
            memory = shares[0] * memory + shares[1] * looked + shares[2] * moved
            state = self.update(torch.cat([read, state], -1)).relu()
            states.append(state)
        return torch.stack(states, 1)


class QuestionMemory(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.read, self.read_gate = nn.Linear(2 * width, SLOTS), nn.Linear(2 * width, 1)
        self.write, self.write_gate = nn.Linear(2 * width, SLOTS), nn.Linear(2 * width, 1)
        self.content, self.from_word = nn.Linear(2 * width, width), normal_linear(width, width, True)
        self.from_read, self.from_state = normal_linear(width, width), normal_linear(width, width)

    def forward(self, words: Tensor) -> Tensor:
        state = torch.zeros_like(words[:, 0])
        memory, states = state[:, None].expand(-1, SLOTS, -1), []
        for word in words.unbind(1):
            seen = torch.cat([word, state], -1)
            read = self.read_gate(seen).sigmoid() * attend(self.read(seen)[:, None], memory)[:, 0]
            slots = self.write(seen).softmax(-1)[..., None]
            content = self.write_gate(seen).sigmoid() * self.content(seen).relu()
            memory = slots * content[:, None] + (1 - slots) * memory
            state = (self.from_word(word) + self.from_read(read) + self.from_state(state)).relu()
            states.append(state)
        return torch.stack(states, 1)


class ReadHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = AdditiveAttention(width, width, std=0.1)
        self.key, self.value = normal_linear(width, width, True), nn.Linear(width, width)

    def forward(self, memory: Tensor, state: Tensor, mask: Tensor | None = None) -> Tensor:
        read = self.attention(memory, state, mask)
        return torch.stack([self.key(read), self.value(read)])


class Reasoner(nn.Module):
    """An LSTM that reads both memories at each step and weighs one against the other."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.video, self.question = ReadHead(width), ReadHead(width)
        self.lower, self.upper = nn.LSTMCell(width, width), nn.LSTMCell(width, width)
        self.query, self.score = normal_linear(width, width), normal_linear(width, 1)
        self.carry = normal_linear(width, width, True, std=0.1)
        self.start, self.next, self.output = (nn.Linear(2 * width, width) for _ in range(3))
        self.dropout = nn.Dropout(0.2)

    def forward(self, start: Tensor, video: Tensor, question: Tensor, mask: Tensor) -> Tensor:
        lower = self.lower(self.dropout(self.start(start).tanh()))
        upper = self.upper(lower[0])
        for _ in range(READS):
            state = upper[0]
            keys, values = torch.stack([self.video(video, state), self.question(question, state, mask)], 2)
            mixed = attend(self.score((keys + self.query(state)[:, None]).tanh()).mT, values)[:, 0]
            step = self.next(torch.cat([state, (self.carry(state) + mixed).tanh()], -1)).tanh()
            lower = self.lower(self.dropout(step), lower)
            upper = self.upper(lower[0], upper)
        return self.output(torch.cat([lower[0], upper[0]], -1)).tanh()


class HME(WordModel):
    Settings = HMESettings

    def __init__(self, settings: HMESettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width = settings.width
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.question_lstm = nn.LSTM(settings.word_width, width, num_layers=2, batch_first=True)
        self.appearance, self.motion = Stream(self.widths["vgg"], width), Stream(self.widths["c3d"], width)
        self.video_memory, self.question_memory = VideoMemory(width), QuestionMemory(width)
        self.reasoner, self.answer = Reasoner(width), nn.Linear(3 * width, len(self.answers))

    @classmethod
    def features(cls, settings: HMESettings) -> Mapping[str, Features]:
        return {"vgg": Features("vgg"), "c3d": Features("c3d")}

    def encode(self, units: Mapping[str, Tensor]) -> list[tuple[Tensor, ...]]:
        # Even the first video layer starts from the question, so questions share only the features.
        return unbatched(units["vgg"], units["c3d"])

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        vgg, c3d = batched(encoded)
        vectors, mask, lengths = self.embed(queries)
        words = packed(vectors, lengths)
        _, first_reading = self.question_lstm(words)
        appearance, motion = self.appearance(vgg, *first_reading), self.motion(c3d, *first_reading)
        seen = (appearance[:, :, -1] + motion[:, :, -1]).contiguous()
        second_reading, (last, _) = self.question_lstm(words, (seen, torch.zeros_like(seen)))
        question = torch.cat([*last], -1)
        reasoned = self.reasoner(
            torch.cat([appearance[1, :, -1], motion[1, :, -1]], -1),
            self.video_memory(appearance[1], motion[1]),
            self.question_memory(pad_packed_sequence(second_reading, batch_first=True)[0]),
            mask,
        )
        pooled = self.appearance.pool(appearance, question), self.motion.pool(motion, question)
        return self.answer(torch.cat([*pooled, reasoned], -1))

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.hme(weights)
