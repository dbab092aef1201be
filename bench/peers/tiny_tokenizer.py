"""Builds CLIP tokenizers with a small vocabulary of our own, and converts them to and from files."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer

END_OF_WORD = "</w>"


def learn_merges(words: Iterable[str], max_count: int) -> list[tuple[str, str]]:
    """Returns up to `max_count` byte-pair merges for `words`, the most frequent first."""
    byte_level = ByteLevel(add_prefix_space=False, use_regex=False)
    texts = [byte_level.pre_tokenize_str(word)[0][0] for word in words]
    spellings = [[*text[:-1], text[-1] + END_OF_WORD] for text in texts]
    merges: list[tuple[str, str]] = []
    while len(merges) < max_count:
        counts = Counter(pair for spelling in spellings for pair in pairwise(spelling))
        if not counts:
            break
        merges.append(counts.most_common(1)[0][0])
        for spelling in spellings:
            for index in range(len(spelling)):
                if tuple(spelling[index : index + 2]) == merges[-1]:
                    spelling[index : index + 2] = ["".join(merges[-1])]
    return merges


def build_vocabulary(
    merges: list[tuple[str, str]], symbols: str = ""
) -> dict[str, int]:
    """Numbers the tokens in CLIP's order: bytes, final bytes, merges and special tokens."""
    alphabet = sorted(symbols or ByteLevel.alphabet())
    tokens = alphabet + [symbol + END_OF_WORD for symbol in alphabet]
    tokens += ["".join(merge) for merge in merges]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def create_tokenizer(text: str, max_length: int, **options: Any) -> Any:
    """Returns a tokenizer that has one token for each word of `text`."""
    merges = learn_merges(text.split(), 1000)
    return CLIPTokenizer(
        vocab=build_vocabulary(merges),
        merges=merges,
        model_max_length=max_length,
        **options,
    )


def format_files(
    vocabulary: dict[str, int], merges: list[tuple[str, str]], config: dict[str, Any]
) -> dict[str, str]:
    """Returns the text of each file of a tokenizer in the older, two-file form."""
    merge_lines = "".join(f"{left} {right}\n" for left, right in merges)
    return {
        "vocab.json": json.dumps(vocabulary, ensure_ascii=False, separators=(",", ":")),
        "merges.txt": "#version: 0.2\n" + merge_lines,
        "tokenizer_config.json": json.dumps(config),
    }


def read_files(directory: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in sorted(directory.iterdir())}


def load_tokenizer(files: dict[str, str]) -> Any:
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text)
        return CLIPTokenizer.from_pretrained(directory)


def count_truncated_tokens(tokenizer: Any, text: str) -> int:
    token_count = len(tokenizer(text, verbose=False).input_ids)
    return max(0, token_count - int(tokenizer.model_max_length))
