"""Tensors from files, without running any of a file's code, and into a model, without leaving any out."""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.engine.checkpoint import is_safetensors
from harness.errors import HarnessError, first_few
from harness.model import Weights


class _Inert:
    """Stands in for the bookkeeping objects that official files store beside their weights."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


_WRAPPER = r"(?!.*(optim|schedul|scaler)|cnn)\w*state_dict"
_INERT = (
    *("argparse.Namespace", "parse_config.ConfigParser", "numpy.dtype", "numpy.ndarray"),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
)
_MAPPINGS = (
    *("fvcore.common.config.CfgNode", "yacs.config.CfgNode"),
    "pytorch_lightning.utilities.parsing.AttributeDict",
)


def _stand_ins() -> list[Any]:
    return [*((_Inert, name) for name in _INERT), *((OrderedDict, name) for name in _MAPPINGS)]


def read_weights(path: Path) -> Weights:
    """The tensors of one of our checkpoints, or of an official file in any of the usual wrappings."""
    damaged = HarnessError(f"{path} is damaged, cut short or not a checkpoint. Download or copy it again.")
    if is_safetensors(path):
        try:
            return load_file(path)
        except SafetensorError:
            raise damaged from None
    with path.open("rb") as file:
        if file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            raise HarnessError(f"{path} is an HTML page, not a checkpoint: the download failed. Download it again.")
    try:
        with torch.serialization.safe_globals(_stand_ins()):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        if wanted := re.search(r"GLOBAL (\S+)", str(error)):
            raise HarnessError(
                f"{path} is refused: opening it would run code ({wanted[1]}). Ask for a file that holds only tensors."
            ) from None
        raise damaged from None
    except Exception:  # On a damaged file, torch.load raises whatever its parser trips over.
        raise damaged from None
    if isinstance(content, Mapping):
        keys = ["state_dict", "model_state_dict", *(key for key in content if re.fullmatch(_WRAPPER, str(key)))]
        content = next((content[key] for key in keys if key in content), content)
    items = content.items() if isinstance(content, Mapping) else ()
    weights = {str(name).removeprefix("module."): value for name, value in items if isinstance(value, Tensor)}
    if not weights:
        raise HarnessError(f"{path} holds no weights, by themselves or under `state_dict`. Is it the right file?")
    return weights


def load_weights(model: nn.Module, weights: Weights, source: str, optional: Sequence[str] = ()) -> None:
    """Load every tensor. Only those that match an `optional` pattern may be absent, extra or of another shape."""
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    fitting = {name: tensor for name, tensor in weights.items() if shapes.get(name) == tensor.shape}
    odd = [name for name in shapes | weights if name not in fitting]
    odd = [name for name in odd if not any(fnmatchcase(name, pattern) for pattern in optional)]
    if odd:
        problems = {
            "missing": [name for name in odd if name not in weights],
            "unexpected": [name for name in odd if name not in shapes],
            "of another shape": [
                f"{name} is {list(weights[name].shape)}, not {list(shapes[name])}"
                for name in odd
                if name in weights and name in shapes
            ],
        }
        listed = "".join(f"\n  {len(names)} {kind}: {first_few(names, 3)}" for kind, names in problems.items() if names)
        raise HarnessError(
            f"{source} does not fit this model. Check --model and the settings; a pre-trained file goes to "
            f"`harness train --init`. Tensors:{listed}"
        )
    model.load_state_dict(fitting, strict=False)


def tensors_digest(weights: Mapping[str, Tensor]) -> str:
    hasher = xxhash.xxh3_128()
    for name, tensor in weights.items():
        # A module's state may also hold other objects, and placeholders for tensors that were moved to disk.
        if isinstance(tensor, Tensor) and not tensor.is_meta:
            hasher.update(f"{name}{tuple(tensor.shape)}".encode())
            hasher.update(tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return hasher.hexdigest()
