"""MFAS with the generative decoder of eq. 10."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from baselines.mfas.model import FusionModel
from baselines.mfas.settings import FusionSettings, TowerSettings
from baselines.writing import END, START, Vocabulary, answer_loss, before, whole_words
from harness.model import Assets, Encoded, Setup, finite
from harness.samples import Answer, Prediction, Query
from harness.settings import Positive

State = tuple[Tensor, Tensor]


class GenerativeSettings(FusionSettings, frozen=True):
    max_answer_words: Positive = 20


class Decoder(nn.Module):
    """An LSTM that starts from the video's CLS, and at each step reads the last word and the question's CLS."""

    def __init__(self, width: int, words: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.out = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, words))

    @staticmethod
    def start(video: Tensor) -> State:
        # The cell too: it is what carries the video on to the later words.
        state = video[None].float().contiguous()
        return state, state

    def forward(self, previous: Tensor, question: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits of the word that follows each of `previous` [samples, steps]."""
        words = self.embed(previous)
        outputs, state = self.lstm(torch.cat([words, question[:, None].expand_as(words)], -1), state)
        return self.out(outputs), state

    def write(self, video: Tensor, question: Tensor, limit: int) -> Tensor:
        """The likeliest word at each step, until every answer has ended."""
        state, written = self.start(video), torch.full((len(video), 1), START, device=video.device)
        for _ in range(limit):
            logits, state = self(written[:, -1:], question, state)
            best, word = logits.max(-1)
            finite(best)
            written = torch.cat([written, word], 1)
            if (written == END).any(1).all():
                break
        return written[:, 1:]


class GenerativeMFAS(FusionModel):
    Settings = GenerativeSettings

    @classmethod
    def prepare(cls, settings: TowerSettings, setup: Setup) -> Assets:
        return super().prepare(settings, setup) | {"words": whole_words(sample.target.text for sample in setup.train)}

    def __init__(self, settings: GenerativeSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.words = Vocabulary(assets["words"])
        self.decoder = Decoder(settings.width, len(self.words), settings.head_dropout)

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> list[Prediction]:
        fused, _ = self.fuse(encoded, queries, last_text_layer=True)
        written = self.decoder.write(fused.cls, fused.words[:, 0], self.settings.max_answer_words)
        return [Prediction(text) for text in self.words.texts(written)]

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        fused, _ = self.fuse(encoded, queries, last_text_layer=True)
        ids, mask = self.words.ids([target.text for target in targets], self.device, end=True)
        logits, _ = self.decoder(before(ids), fused.words[:, 0], self.decoder.start(fused.cls))
        return answer_loss(logits, ids, mask) + self.ranking_loss(fused, encoded, queries, targets)
