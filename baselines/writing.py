"""What the models that write their answers share: text to ids and back, and the loss of an answer."""

from collections.abc import Iterable, Sequence

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from torch.nn import functional as F

START, END, UNKNOWN = 0, 1, 2
"""As in T5's vocabulary, where the start is also the padding."""


def whole_words(texts: Iterable[str]) -> str:
    """A tokenizer of the words between spaces. It keeps case and punctuation, as the official accuracy does."""
    special = ["<pad>", "</s>", "<unk>"]
    words = dict.fromkeys([*special, *sorted({word for text in texts for word in text.split()})])
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, special[UNKNOWN]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(special)
    return tokenizer.to_str()


class Vocabulary:
    def __init__(self, tokenizer_json: str) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        self._tokenizer.no_padding()

    def __len__(self) -> int:
        return self._tokenizer.get_vocab_size()

    def ids(self, texts: Sequence[str], device: torch.device, end: bool = False) -> tuple[Tensor, Tensor]:
        """Ids and their mask, padded on the right. An answer to learn takes an `end`."""
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        rows = [torch.tensor(each.ids + [END] * end or [UNKNOWN]) for each in encodings]
        ids, mask = padded(rows)
        return ids.to(device), mask.to(device)

    def texts(self, ids: Tensor) -> list[str]:
        """Each row up to its first end."""
        rows = [row[: row.index(END)] if END in row else row for row in ids.tolist()]
        return [text.strip() for text in self._tokenizer.decode_batch(rows)]


def padded(rows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Sequences with zeros on the right, and the mask of what is theirs."""
    batch = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
    mask = torch.arange(batch.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
    return batch, mask.to(batch.device)


def before(ids: Tensor) -> Tensor:
    """What a decoder reads at each position while it learns to write `ids`: the word before."""
    return F.pad(ids[:, :-1], (1, 0), value=START)


def answer_loss(logits: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy, averaged over each answer's words and then over answers, so that batching cannot change it."""
    losses = F.cross_entropy(logits.flatten(0, 1), ids.flatten(), reduction="none").view_as(ids)
    return ((losses * mask).sum(1) / mask.sum(1)).mean()
