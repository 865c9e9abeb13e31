"""What makes one translator. The defaults are those of the two-task PNR translator."""

from typing import Annotated, Literal

from msgspec import Meta

from harness.settings import Count, Fraction, NonNegative, Positive, Recipe, Schedule


class TranslatorSettings(Recipe, frozen=True):
    primary: str = "pnr-i3d"
    """The task model of the benchmark itself: a name, `file.py:Class`, or either with `=checkpoint`."""
    auxiliaries: tuple[str, ...] = ()
    """The task models that help it, in the same form."""
    allow_silence: bool = False
    """Whether a video without sound counts as silent, rather than as an error."""
    sliding: tuple[str, ...] = ()
    """The task models that slide over the whole of a clip, at the span and frame rate of their own training."""
    stride: Count = 0
    """Frames from one of those windows to the next; 0 for the span itself."""
    observed: Count = 0
    """How many of a sample's last units form one sequence. With 0 each is its own, and the logits are averaged."""

    dim: Annotated[int, Meta(gt=0, multiple_of=2)] = 256
    layers: Positive = 3
    heads: Positive = 8
    feedforward: Positive = 512
    prenorm: bool = False
    """Normalise inside each layer, before attention with heads of 128, in place of once after the projections."""
    positions: Positive = 16
    """Learned embeddings per stream, spread evenly over its tokens. With 1 they only tell the streams apart."""
    sinusoid: bool = False
    """Also add fixed sinusoids, which suit streams of any length."""
    output_norm: Literal["none", "own", "shared"] = "none"
    """The norm before the decoder. `shared` reuses the one after the projections."""
    dropout: Fraction = 0.1
    projection_dropout: Fraction = 0.0
    token_dropout: Fraction = 0.0
    output_dropout: Fraction = 0.0

    epochs: Positive = 40
    micro_batch_size: Positive = 64
    learning_rate: NonNegative = 1e-4
    weight_decay: NonNegative = 1e-4
    schedule: Schedule = "constant"
    warmup: Fraction = 0.0

    @property
    def sources(self) -> dict[str, str]:
        """Each task model's name, the primary first, with what `Setup.trained` takes to load it."""
        return {source.partition("=")[0]: source for source in (self.primary, *self.auxiliaries)}

    def __post_init__(self) -> None:
        names = self.sources
        # A model from a file goes by the name of its class, in the streams and in the checkpoint.
        if len({name.rpartition(":")[2].lower() for name in names}) <= len(self.auxiliaries):
            raise ValueError("name each task model once, and give classes from different files different names")
        for name in self.sliding:
            if name not in names:
                raise ValueError(f"sliding names {name!r}, which is not among {', '.join(names)}")
        if self.dim % self.heads and not self.prenorm:
            raise ValueError("dim must be a multiple of heads")
        if self.prenorm and self.output_norm == "shared":
            raise ValueError("with prenorm there is no norm for output_norm to share")
