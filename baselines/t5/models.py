"""BlindVQA, SimpleVQA and the Longformer baseline. They differ in the context that T5's decoder reads."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import LongformerConfig, LongformerModel, T5Config, T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from baselines.t5 import MINIATURE, pretrained
from baselines.t5.ranking import ranking_loss, row_scores
from baselines.writing import END, START, Vocabulary, answer_loss, before, padded
from harness.benchmarks.qaego4d_download import FEATURE_WIDTH
from harness.errors import HarnessError, UsageError
from harness.media.view import Features
from harness.model import Assets, Encoded, Model, Setup, finite
from harness.samples import Answer, Prediction, Query
from harness.settings import Count, Fraction, NonNegative, Optimizer, Positive, Recipe, Schedule


class BlindSettings(Recipe, frozen=True):
    source: str = "google-t5/t5-base"
    """A T5 on the hub or in a folder."""
    max_answer_tokens: Positive = 19
    epochs: Positive = 100
    patience: Count = 10
    micro_batch_size: Positive = 8
    optimizer: Optimizer = "adam"
    learning_rate: NonNegative = 1e-4
    weight_decay: NonNegative = 0.0
    schedule: Schedule = "constant"
    warmup: Fraction = 0.0
    draws: Count = 0


class SimpleSettings(BlindSettings, frozen=True):
    ranking_weight: NonNegative = 0.0


class LongformerSettings(SimpleSettings, frozen=True):
    encoder: str = "allenai/longformer-base-4096"


class UnpackedFeatures(Features, frozen=True):
    """The official file is compressed, and a clip is read for each of its questions in each epoch: cache it."""

    decodes: ClassVar[bool] = True


class Float32Output(nn.Module):
    """The last layer of a feed-forward block, where T5's values outgrow float16. Autocast would ignore its type."""

    def __init__(self, weight: nn.Parameter) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            return nn.functional.linear(rows.float(), self.weight)


class BlindVQA(Model):
    Settings: ClassVar[type[Recipe]] = BlindSettings
    starts = ("pretrained",)

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        return {"t5": pretrained.describe(settings.source, "t5", setup)}

    def __init__(self, settings: Any, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.vocabulary = Vocabulary(assets["t5"]["tokenizer"])
        config = T5Config.from_dict(assets["t5"]["config"] | {"decoder_start_token_id": START})
        self.t5 = T5ForConditionalGeneration(config)
        if not config.scale_decoder_outputs:
            # T5 1.1 and Flan-T5 have an output layer of their own, which transformers unties only as it loads them.
            self.t5.lm_head.weight = nn.Parameter(self.t5.lm_head.weight.detach().clone())
        for block in (*self.t5.encoder.block, *self.t5.decoder.block):
            feed_forward = block.layer[-1].DenseReluDense
            feed_forward.wo = Float32Output(feed_forward.wo.weight)

    @classmethod
    def default_start(cls, settings: Any) -> str:
        return "random" if settings.source == MINIATURE else "pretrained"

    def initialise(self, start: str, setup: Setup) -> None:
        if start == "pretrained":
            if self.default_start(self.settings) != start:
                raise UsageError("A miniature has no pretrained weights. Name a T5 with --set source=NAME.")
            pretrained.load_into(self.t5, self.settings.source)

    def context(self, encoded: Encoded, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        """What the decoder attends to, and its mask."""
        ids, mask = self.vocabulary.ids([query.text for query in queries], self.device)
        return self.t5.encoder(input_ids=ids, attention_mask=mask).last_hidden_state, mask

    def predict(self, encoded: Encoded, queries: Sequence[Query]) -> list[Prediction]:
        context, mask = self.context(encoded, queries)
        written = self.t5.generate(
            encoder_outputs=BaseModelOutput(context),
            attention_mask=mask,
            max_new_tokens=self.settings.max_answer_tokens,
            eos_token_id=END,
            return_dict_in_generate=True,
            output_logits=True,
        )
        finite(torch.stack([logits.amax(-1) for logits in written.logits]))
        return [Prediction(text) for text in self.vocabulary.texts(written.sequences)]

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        return self.teach(encoded, queries, targets)[0]

    def teach(
        self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer], attention: bool = False
    ) -> tuple[Tensor, Sequence[Tensor], Tensor]:
        """The answers' loss, the decoder's cross-attention if asked for, and the answers' mask."""
        context, context_mask = self.context(encoded, queries)
        ids, mask = self.vocabulary.ids([target.text for target in targets], self.device, end=True)
        output = self.t5(
            encoder_outputs=BaseModelOutput(context),
            attention_mask=context_mask,
            decoder_input_ids=before(ids),
            output_attentions=attention,
            use_cache=False,
        )
        return answer_loss(output.logits, ids, mask), output.cross_attentions, mask


class SimpleVQA(BlindVQA):
    """The decoder reads the projected features, which carry no position, and then the encoded question."""

    Settings: ClassVar[type[Recipe]] = SimpleSettings
    new_tensors = ("project.*",)
    batch_size = 16

    def __init__(self, settings: Any, assets: Assets, width: int | None = None) -> None:
        super().__init__(settings, assets)
        self.views = {"features": UnpackedFeatures("slowfast")}
        self.project = nn.Linear(FEATURE_WIDTH, width or self.t5.config.d_model, bias=False)
        if settings.ranking_weight:
            # The fused kernels do not return the attention weights.
            self.t5.decoder.set_attn_implementation("eager")

    def encode(self, units: Mapping[str, Tensor]) -> Tensor:
        return self.project(units["features"])

    def context(self, encoded: Encoded, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        return _after_video(encoded, *super().context(encoded, queries))

    def loss(self, encoded: Encoded, queries: Sequence[Query], targets: Sequence[Answer]) -> Tensor:
        weight = self.settings.ranking_weight
        loss, attention, mask = self.teach(encoded, queries, targets, attention=weight > 0)
        if not weight:
            return loss
        rows = [len(video) for [video] in encoded]
        samples = zip(row_scores(attention, rows, mask), rows, queries, targets, strict=True)
        ranking = [
            ranking_loss(scores[:count], target.evidence, query.seed) for scores, count, query, target in samples
        ]
        return loss + weight * torch.stack(ranking).mean()


class LongformerVQA(SimpleVQA):
    """Longformer takes the place of T5's encoder, and reads the features too. The question attends to all of them."""

    Settings: ClassVar[type[Recipe]] = LongformerSettings

    @classmethod
    def prepare(cls, settings: Any, setup: Setup) -> Assets:
        longformer = pretrained.describe(settings.encoder, "longformer", setup)
        return super().prepare(settings, setup) | {"longformer": longformer}

    def __init__(self, settings: Any, assets: Assets) -> None:
        config = LongformerConfig.from_dict(assets["longformer"]["config"])
        super().__init__(settings, assets, config.hidden_size)
        self.t5.encoder.block = nn.ModuleList()
        self.question_vocabulary = Vocabulary(assets["longformer"]["tokenizer"])
        self.longformer = LongformerModel(config, add_pooling_layer=False)
        widths = config.hidden_size, self.t5.config.d_model
        self.bridge = nn.Identity() if widths[0] == widths[1] else nn.Linear(*widths, bias=False)

    @classmethod
    def default_start(cls, settings: Any) -> str:
        return "random" if settings.source == settings.encoder == MINIATURE else "pretrained"

    def initialise(self, start: str, setup: Setup) -> None:
        super().initialise(start, setup)
        if start == "pretrained":
            pretrained.load_into(self.longformer, self.settings.encoder, add_pooling_layer=False)

    def context(self, encoded: Encoded, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        config = self.longformer.config
        ids, question_mask = self.question_vocabulary.ids([query.text for query in queries], self.device)
        tokens, mask = _after_video(encoded, self.longformer.get_input_embeddings()(ids), question_mask)
        length, limit = tokens.shape[1], config.max_position_embeddings - config.pad_token_id - 1
        if length > limit:
            raise HarnessError(f"A clip and its question take {length} positions, and Longformer has {limit}. Cut it.")
        rows = torch.tensor([len(video) for [video] in encoded], device=self.device)
        is_question = mask & (torch.arange(length, device=self.device) >= rows[:, None])
        # Longformer would pad to whole windows itself, with a warning.
        extra = -length % max(config.attention_window)
        states = self.longformer(
            inputs_embeds=nn.functional.pad(tokens, (0, 0, 0, extra)),
            attention_mask=nn.functional.pad(mask, (0, extra)).long(),
            global_attention_mask=nn.functional.pad(is_question, (0, extra)).long(),
        ).last_hidden_state
        return self.bridge(states[:, :length]), mask


def _after_video(encoded: Encoded, questions: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Each question right after its video, with all padding last, so that positions do not depend on the batch."""
    samples = zip(encoded, questions, mask.sum(1).tolist(), strict=True)
    return padded([torch.cat([video, question[:length]]) for [video], question, length in samples])
