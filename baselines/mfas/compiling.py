"""torch.compile for repeated pieces: a few graphs serve all blocks, so they compile far sooner than a whole tower."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

COMPILE_FROM = 20_000
"""Values per sample in a piece's first input."""

# A note on inductor's own choice of kernel, which users cannot act on.
warnings.filterwarnings("ignore", r"\s*Online softmax is disabled")


def compile_methods(module: nn.Module, *names: str, any_length: bool = False) -> None:
    """For any batch size and, if asked, any number of tokens. Other sizes stay fixed, which gives faster kernels."""
    # Training, validation and each variant of the model have graphs of their own; past the limit, a piece runs eagerly.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
    for name in names:
        plain = getattr(module, name)
        setattr(module, name, partial(_call, plain, torch.compile(plain, dynamic=False), any_length))


def _call(plain: Callable[..., Any], compiled: Callable[..., Any], any_length: bool, *inputs: Any) -> Any:
    first = inputs[0]
    # A batch of one, or a few pooled tokens, would each need a graph of their own and gain nothing from it.
    if len(first) == 1 or first.numel() < COMPILE_FROM * len(first):
        return plain(*inputs)
    for tensor in (each for each in inputs if isinstance(each, Tensor)):
        torch._dynamo.maybe_mark_dynamic(tensor, [0, 1] if any_length and tensor.shape[1] == first.shape[1] else 0)
    return compiled(*inputs)
