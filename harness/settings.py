"""Typed settings. Any field can be changed with `--set key=value` or in `harness.toml`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from harness.errors import UsageError, unknown

Positive = Annotated[int, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Optimizer = Literal["adamw", "adam", "adamax", "sgd"]
Schedule = Literal["cosine", "constant", "exponential"]


class Settings(Struct, frozen=True):
    """A subclass gives every field a default, and may raise ValueError in `__post_init__`."""


class Recipe(Settings, frozen=True):
    """The settings of a model that trains. Subclasses override the defaults with their paper's."""

    epochs: Positive = 10
    batch_size: Positive = 32
    """Samples per optimiser step, over all GPUs."""
    micro_batch_size: Positive = 16
    """Samples per forward pass; gradients accumulate up to `batch_size`."""
    optimizer: Optimizer = "adamw"
    learning_rate: NonNegative = 1e-3
    weight_decay: NonNegative = 0.01
    schedule: Schedule = "cosine"
    decay: Fraction = 0.95
    """What the exponential schedule multiplies the rate by in each epoch."""
    warmup: Fraction = 0.1
    """The share of all steps over which the rate rises from zero."""
    clip_norm: NonNegative = 0.0
    """The largest gradient norm; 0 for no limit."""
    patience: Count = 0
    """Stop after this many epochs without a better validation score; 0 never stops early."""
    draws: Count = 4
    """Seeded augmentations kept per unit; 0 trains on the frames that evaluation sees."""
    group: Positive = 1
    """Samples of one clip that are batched together and share its encoding."""


S = TypeVar("S", bound=Settings)


def resolve(cls: type[S], *layers: Mapping[str, Any]) -> S:
    """Build settings from layers of overrides, later ones first in rank. Text is read by each field's type."""
    types = {field.name: field.type for field in msgspec.structs.fields(cls)}
    values = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if key not in types:
            raise unknown("setting", key, types)
        values[key] = _convert(key, value, types[key])
    try:
        return cls(**values)
    except ValueError as error:
        raise UsageError(f"These settings do not fit together: {error}.") from None


def _convert(key: str, value: Any, type: Any) -> Any:
    kind = msgspec.inspect.type_info(type)
    given = value.tolist() if hasattr(value, "tolist") else value  # A sweep may take its values from numpy.
    if isinstance(value, str) and isinstance(kind, msgspec.inspect.CollectionType | msgspec.inspect.TupleType):
        given = [item.strip() for item in value.split(",") if item.strip()]
    try:
        converted = msgspec.convert(given, type, strict=False)
    except msgspec.ValidationError as error:
        choices = f" Choose from: {kind.values}." if isinstance(kind, msgspec.inspect.LiteralType) else ""
        raise UsageError(f"The setting {key}={value} is not valid: {error}.{choices}") from None
    if isinstance(converted, float) and not math.isfinite(converted):
        raise UsageError(f"The setting {key}={value} is not valid: give a finite number.")
    return converted
