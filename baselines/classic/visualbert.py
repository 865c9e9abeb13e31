"""VisualBERT (Li et al., 2019), with a clip's frames in place of an image's regions."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import VisualBertConfig, VisualBertModel

from baselines.classic import official
from baselines.classic.base import FeatureModel, FeatureRecipe
from baselines.pretrained import loading, whole_network
from baselines.tokens import Tokens, tokenizer_json
from harness.media.view import Features
from harness.model import Assets, Encoded, Setup, Weights, stack
from harness.samples import Query
from harness.settings import NonNegative, Positive

TOKENS = 50


class VisualBERTSettings(FeatureRecipe, frozen=True):
    epochs: Positive = 36
    learning_rate: NonNegative = 5e-5
    width: Positive = 768
    layers: Positive = 12
    heads: Positive = 12
    tokenizer: str = "google-bert/bert-base-uncased"
    pretrained: str = "uclanlp/visualbert-vqa-coco-pre"
    """A Hugging Face model or its folder. Empty for random weights."""

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")


class VisualBERT(FeatureModel):
    Settings = VisualBERTSettings
    starts = ("pretrained",)

    def __init__(self, settings: VisualBERTSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.tokens = Tokens(assets["tokenizer"], TOKENS)
        config = VisualBertConfig(
            vocab_size=self.tokens.size,
            visual_embedding_dim=self.widths["frames"],
            hidden_size=settings.width,
            intermediate_size=4 * settings.width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            pad_token_id=None,
        )
        self.bert = VisualBertModel(config, add_pooling_layer=False)
        self.answer = nn.Linear(settings.width, len(self.answers))

    @classmethod
    def features(cls, settings: VisualBERTSettings) -> Mapping[str, Features]:
        return {"frames": Features("frames")}

    @classmethod
    def prepare(cls, settings: VisualBERTSettings, setup: Setup) -> Assets:
        texts = [] if setup.official else [sample.query.text for sample in setup.train]
        tokenizer = tokenizer_json(settings.tokenizer, texts)
        return {**super().prepare(settings, setup), "tokenizer": tokenizer}

    @classmethod
    def default_start(cls, settings: VisualBERTSettings) -> str:
        return "pretrained" if settings.pretrained else "random"

    def initialise(self, start: str, setup: Setup) -> None:
        if start == "pretrained":
            source = self.settings.pretrained
            with loading(source, "Name a copy with --set pretrained=FOLDER, or start without it with --init random."):
                self.bert.load_state_dict(whole_network(VisualBertModel, source, add_pooling_layer=False).state_dict())

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return units["frames"]

    def logits(self, encoded: Encoded, queries: Sequence[Query]) -> Tensor:
        frames = stack(encoded)[:, 0]
        ids, words = self.tokens([query.text for query in queries], self.device)
        longest = int(words.sum(1).max())
        mask = F.pad(words[:, :longest], (0, frames.shape[1]), value=True)
        # Only attention sees the padded batch. All else runs on the tokens that exist, and at last on the first alone.
        places = mask.nonzero(as_tuple=True)
        states = self.bert.embeddings(input_ids=ids[:, :longest], visual_embeds=frames)[places]
        for layer in self.bert.encoder.layer:
            mixed = self._attend(layer.attention.self, states, places, mask)
            if layer is self.bert.encoder.layer[-1]:
                counts = mask.sum(1)
                mixed, states = mixed[:, 0], states[counts.cumsum(0) - counts]
            else:
                mixed = mixed[places]
            states = layer.feed_forward_chunk(layer.attention.output(mixed, states))
        return self.answer(states)

    def _attend(self, attention: nn.Module, states: Tensor, places: tuple[Tensor, ...], mask: Tensor) -> Tensor:
        parts = torch.cat([attention.get_submodule(name)(states) for name in ("query", "key", "value")], -1)
        grid = parts.new_zeros(*mask.shape, parts.shape[-1]).index_put_(places, parts)
        query, key, value = grid.unflatten(-1, (3, self.settings.heads, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.bert.config.attention_probs_dropout_prob * self.training
        return (
            F.scaled_dot_product_attention(query, key, value, mask[:, None, None], dropout).transpose(1, 2).flatten(2)
        )

    @classmethod
    def adapt(cls, weights: Weights) -> Weights:
        return official.adapted(weights, official.VISUALBERT)
