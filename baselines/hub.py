"""Files of pretrained models, from Hugging Face or from a folder."""

from pathlib import Path

from harness.engine.weights import read_weights
from harness.errors import HarnessError
from harness.model import Weights


def hub_file(source: str, name: str) -> Path:
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # The client lets its HTTP library's own errors through.
        raise HarnessError(
            f"Cannot get {name} of {source} from Hugging Face ({type(error).__name__}). Check the name. Without a "
            f"network, run `hf download {source}` elsewhere and copy its cache (HF_HOME) here."
        ) from None


def hub_weights(source: str) -> Weights:
    return read_weights(hub_file(source, "model.safetensors"))
