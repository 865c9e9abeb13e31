"""Questions as token ids. The tokenizer is JSON text, so a checkpoint can carry it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor

from baselines.hub import hub_file
from harness.files import read_text

WORDS = "words"
_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")


def tokenizer_json(source: str, texts: Iterable[str], size: int | None = None) -> str:
    """A hub model's tokenizer or, for `words`, one of at most `size` of the commonest words in `texts`."""
    if source != WORDS:
        return read_text(hub_file(source, "tokenizer.json"))
    splitter = pre_tokenizers.Whitespace()
    counts = Counter(word for text in texts for word, _ in splitter.pre_tokenize_str(text.lower()))
    words = [*_SPECIAL, *(word for word, _ in counts.most_common())][:size]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), splitter
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer.to_str()


class Tokens:
    """Cuts or pads every text to `length` tokens, so that none depends on its batch."""

    def __init__(self, tokenizer: str, length: int) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer)
        self.tokenizer.enable_truncation(length)
        self.tokenizer.enable_padding(length=length, pad_id=self.tokenizer.token_to_id("<pad>") or 0)
        self.size: int = self.tokenizer.get_vocab_size()

    def __call__(self, texts: Sequence[str], device: torch.device) -> tuple[Tensor, Tensor]:
        """The ids, and True where a token is not padding."""
        encodings = [self.tokenizer.encode(text) for text in texts]
        both = torch.tensor([[each.ids, each.attention_mask] for each in encodings]).to(device, non_blocking=True)
        return both[:, 0], both[:, 1].bool()
