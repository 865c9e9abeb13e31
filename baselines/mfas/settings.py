"""The settings of the MFAS family. The defaults are the paper's."""

from baselines.text import POSITIONS
from harness.settings import Count, Fraction, NonNegative, Positive, Recipe


class TowerSettings(Recipe, frozen=True):
    """A video tower and a text tower of one width."""

    epochs: Positive = 40
    micro_batch_size: Positive = 32
    learning_rate: NonNegative = 2e-4
    frames: Positive = 16
    size: Positive = 224
    patch: Positive = 16
    width: Positive = 768
    heads: Positive = 12
    depth: Positive = 12
    tokenizer: str = "FacebookAI/roberta-base"
    """A model on the hub or in a folder, or `words` for one made from the training questions."""
    vocabulary: Positive = 50265
    tokens: Positive = 30
    text_dropout: Fraction = 0.1
    head_dropout: Fraction = 0.2

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if self.size % (2 * self.patch):
            raise ValueError("size must be an even multiple of patch")
        if not 3 <= self.tokens <= POSITIONS:
            raise ValueError(f"tokens must be from 3 to {POSITIONS}")


class FusionSettings(TowerSettings, frozen=True):
    fused: Positive = 6
    """How many of the last blocks see the other tower."""
    ppm: bool = True
    """Patch partition and merging: a second stream of patches twice as large."""
    ps: bool = True
    """Prior-guided patch selection."""
    ha: bool = True
    """Hierarchical aggregation: pooling before each of the last three blocks."""
    k: Count = 3
    """The cells per frame that may join the selection."""
    mask_time: bool = True
    """Whether the selection applies to time attention too. The released code applies it to space only."""
    shift_scores: bool = False
    """The released code reads each cell's score from the cell before it."""
    copy_blocks: bool = True
    """Whether the second stream starts from the pre-trained blocks. In the released code it starts at random."""
    ranking_weight: NonNegative = 0.0
    """The weight of eq. 12, where questions come with an evidence window. The paper's is 2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (3 if self.ha else 2) <= self.fused < self.depth:
            raise ValueError("fused must be less than depth, and at least 2, or 3 with ha")
        if self.k > (self.size // self.patch) ** 2:
            raise ValueError("k is more than the cells of a frame")
