"""EgoTaskQA's question-only baseline: one linear layer on BERT's last CLS state."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from baselines.hub import hub_weights
from baselines.text import TextEncoder, pretrained_text
from baselines.tokens import WORDS, Tokens, tokenizer_json
from harness.classifier import AnswerClassifier
from harness.engine.weights import load_weights
from harness.model import Assets, Encoded, Setup
from harness.samples import Query
from harness.settings import Fraction, NonNegative, Optimizer, Positive, Recipe, Schedule


class BertSettings(Recipe, frozen=True):
    epochs: Positive = 50
    micro_batch_size: Positive = 32
    optimizer: Optimizer = "adam"
    learning_rate: NonNegative = 5e-5
    weight_decay: NonNegative = 0.0
    schedule: Schedule = "constant"
    warmup: Fraction = 0.0
    tokenizer: str = "google-bert/bert-base-uncased"
    """The model on the hub or in a folder, or `words` to start from scratch."""
    vocabulary: Positive = 30522
    tokens: Positive = 50
    width: Positive = 768
    heads: Positive = 12
    depth: Positive = 12


class Bert(AnswerClassifier):
    Settings = BertSettings
    starts = ("pretrained",)
    new_tensors = ("head.*",)
    batch_size = 1024

    def __init__(self, settings: BertSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.tokens = Tokens(assets["tokenizer"], settings.tokens)
        self.text = TextEncoder(settings.vocabulary, settings.width, settings.heads, settings.depth, 1e-12, 0.1)
        self.head = nn.Linear(settings.width, len(self.answers))

    @classmethod
    def prepare(cls, settings: BertSettings, setup: Setup) -> Assets:
        questions = (sample.query.text for sample in setup.train)
        tokenizer = tokenizer_json(settings.tokenizer, questions, settings.vocabulary)
        return super().prepare(settings, setup) | {"tokenizer": tokenizer}

    @classmethod
    def default_start(cls, settings: BertSettings) -> str:
        return "random" if settings.tokenizer == WORDS else "pretrained"

    def initialise(self, start: str, setup: Setup) -> None:
        if start == "pretrained":
            source = self.settings.tokenizer
            load_weights(self, pretrained_text(hub_weights(source)), source, self.new_tensors)

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        """Each distinct question runs once, beside others of its length: half of a random batch would be padding."""
        texts = list(dict.fromkeys(query.text for query in queries))
        ids, mask = self.tokens(texts, torch.device("cpu"))
        lengths, order = mask.sum(1).sort(stable=True)
        size, states = 256 if self.device.type == "cuda" else 32, []
        for slab, longest in zip(order.split(size), map(max, lengths.split(size)), strict=True):
            inputs = (each[slab, :longest].to(self.device, non_blocking=True) for each in (ids, mask))
            states.append(self.text(*inputs)[:, 0])
        rows = {texts[number]: row for row, number in enumerate(order.tolist())}
        return self.head(torch.cat(states)[[rows[query.text] for query in queries]])
