"""Networks that transformers implements, from the Hugging Face hub or a folder: whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from safetensors import SafetensorError

from harness.errors import HarnessError, first_few

ELSEWHERE = "Check the name and the network, or download the model elsewhere and give its folder in place of the name."


@contextmanager
def loading(source: str, remedy: str = ELSEWHERE) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise HarnessError(f"Cannot load {source}: {cause}.\n{remedy}") from None


def whole_network(cls: Any, source: object, **options: Any) -> Any:
    """Left to itself, transformers gives random values to the tensors that a file lacks."""
    network, report = cls.from_pretrained(source, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"it lacks the weights {first_few(missing, 3)}")
    return network
