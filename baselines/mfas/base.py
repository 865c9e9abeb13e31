"""What the models of this family share: their frames, their tokens and where their training starts."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from baselines.mfas import official
from baselines.mfas.settings import TowerSettings
from baselines.tokens import WORDS, Tokens, tokenizer_json
from harness.engine.weights import load_weights
from harness.errors import UsageError
from harness.media.frames import Frames
from harness.model import Assets, Model, Setup, Weights
from harness.samples import Query


class TwoTowers(Model):
    """A subclass sets `towers`, a module with `video` and `text`."""

    towers: Any
    pretrained: str
    """The official file that published results start from."""
    starts = ("imagenet",)
    compile_from = 50_000
    new_tensors = ("head.*", "ranking.*", "decoder.*", "towers.video.coarse_*")

    def __init__(self, settings: TowerSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.frames = Frames(settings.frames, settings.size, short_side=settings.size * 256 // 224)
        self.views = {"frames": self.frames}
        self.tokens = Tokens(assets["tokenizer"], settings.tokens)
        if self.tokens.size > settings.vocabulary:
            raise UsageError(f"The tokenizer has {self.tokens.size} tokens. Set vocabulary={self.tokens.size}.")
        # Batches of a fixed number of activations: at full size, 4 questions on a CPU and 128 on a GPU.
        activations = settings.frames * (settings.size // settings.patch) ** 2 * settings.width
        self.batch_size = min(max(10_000_000 // activations, 1), 64)
        self.gpu_batch_size = min(32 * self.batch_size, 256)

    @classmethod
    def prepare(cls, settings: TowerSettings, setup: Setup) -> Assets:
        questions = [sample.query.text for sample in setup.train] if settings.tokenizer == WORDS else []
        tokenizer = tokenizer_json(settings.tokenizer, questions, settings.vocabulary)
        return super().prepare(settings, setup) | {"tokenizer": tokenizer}

    def question_tokens(self, queries: Sequence[Query]) -> tuple[Tensor, Tensor]:
        return self.tokens([query.text.strip().lower() for query in queries], self.device)

    @classmethod
    def default_start(cls, settings: TowerSettings) -> str:
        if settings.tokenizer == WORDS:
            return "random"
        raise UsageError(
            "Say what training starts from:\n"
            f"  --init {cls.pretrained}\n"
            "      the pre-trained file, which the published results start from\n"
            "  --init imagenet\n"
            f"      {official.VIT} and {settings.tokenizer} from Hugging Face; expect lower scores\n"
            "  --init random"
        )

    def initialise(self, start: str, setup: Setup) -> None:
        if start == "imagenet":
            weights = self.fit(official.imagenet(self.settings.tokenizer))
            load_weights(self, weights, "--init imagenet", (*self.new_tensors, *official.NOT_IN_IMAGENET))
        elif start == "random":
            self.towers.video.open_gates()

    def fit(self, weights: Weights) -> Weights:
        return official.with_frames(weights, self.settings.frames)
