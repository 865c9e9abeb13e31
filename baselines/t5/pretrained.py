"""The configuration, tokenizer and weights of a T5 or a Longformer, from the Hugging Face hub or a folder."""

from typing import Any

from transformers import AutoConfig, AutoTokenizer

from baselines.pretrained import loading, whole_network
from baselines.t5 import MINIATURE
from baselines.writing import END, START, Vocabulary, whole_words
from harness.model import Assets, Setup

MINIATURES: dict[str, dict[str, Any]] = {
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "dropout_rate": 0.0},
    "longformer": {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "attention_window": 16,
        "max_position_embeddings": 4098,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    },
}


def describe(source: str, kind: str, setup: Setup) -> Assets:
    """All that building the network takes, so that a checkpoint runs without the hub."""
    if source == MINIATURE:
        tokenizer = whole_words(text for sample in setup.train for text in (sample.query.text, sample.target.text))
        return {"config": MINIATURES[kind] | {"vocab_size": len(Vocabulary(tokenizer))}, "tokenizer": tokenizer}
    with loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type != kind:
            raise ValueError(f"it is a {config.model_type} model, and a {kind} model is needed")
        if kind == "t5" and (config.pad_token_id, config.eos_token_id) != (START, END):
            raise ValueError("its special tokens are not T5's")
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False).backend_tokenizer.to_str()
    return {"config": config.to_dict(), "tokenizer": tokenizer}


def load_into(network: Any, source: str, **options: Any) -> None:
    """Give every tensor of `network` its pretrained value. A miniature keeps its random ones."""
    if source == MINIATURE:
        return
    with loading(source):
        weights = whole_network(type(network), source, **options).state_dict()
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
