"""Records transformers' token IDs for varied strings, for `ClipTokenizerTest`.

tokenizer_fixtures.py                       regenerates the committed fixtures
tokenizer_fixtures.py DIR... --out DIR      records 1,000 strings with each tokenizer directory

A directory without a vocabulary uses the first one's. Each is recorded in both file forms. Run the
test with -Dadastep.tokenizerFixtures=DIR.
"""

import argparse
import json
import random
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import tiny_tokenizer
import transformers

ROOT = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = ROOT / "java/core/src/test/resources/adastep/pipeline/text"
WORDS = (
    "a photo of an astronaut riding the horse on Mars, highly detailed 8k cat cats "
    "watercolor aaaa aaaaa banana don't it's we'll they're I'M café naïve Straße ΟΔΟΣ İstanbul "
    "Привет 猫の写真 고양이 مرحبا नमस्ते ไทย 😀 👩‍👩‍👧 ½ ² ٣ 1920x1080 3.14 (masterpiece:1.2) &amp;"
).split()
EDGE_CASES = [
    "",
    " ",
    "!",
    "wow!!! wow !",
    "!'s",
    "''s",
    "cafe\u0301",
    "\u212b \u1e9e \u01c5 \ufb01",
    "a\tb\r\nc\x0bd\x1ce\x85f\xa0g\u2028h\u3000i\u200bj\ufeffk\x00l\xadm",
    "a<|endoftext|>b",
    "<|startoftext|> a",
    "<|ENDOFTEXT|>!",
    "?<|EndOfText|>?",
    "a</w>",
    "<cat-toy> <CAT-TOY> <cat-toy>_1 a<Sks>b <sks>",
    "a" * 701,
    "ab" * 300,
    "? " * 90,
]
SEPARATORS = [" ", " ", " ", ", ", "", "\n", "!", "'", "-", "  "]
CODE_POINT_RANGES = [(0, 0x7F), (0x80, 0x52F), (0x530, 0xD7FF), (0xE000, 0x1FAFF)]


def generate_strings(count: int, words: list[str]) -> list[str]:
    """Returns edge cases, then phrases of `words` with random characters among them."""
    generator = random.Random(0)

    def generate_word() -> str:
        if generator.random() < 0.8:
            word = generator.choice(generator.choice([WORDS, words]))
            return generator.choice([word, word, word.upper(), word.title()])
        code_points = generator.choice(CODE_POINT_RANGES)
        length = generator.randint(1, 6)
        characters = [chr(generator.randint(*code_points)) for _ in range(length)]
        # Java 25 has Unicode 16, like Python 3.14, and transformers lowercases later characters too.
        return "".join(c for c in characters if unicodedata.category(c) != "Cn")

    strings = EDGE_CASES.copy()
    while len(strings) < count:
        word_count = generator.randint(1, generator.choice([4, 12, 40]))
        parts = [
            generate_word() + generator.choice(SEPARATORS) for _ in range(word_count)
        ]
        strings.append("".join(parts))
    return strings


def record_tokenizer(files: dict[str, str], count: int) -> dict[str, Any]:
    tokenizer = tiny_tokenizer.load_tokenizer(files)
    words = [token.removesuffix("</w>") for token in sorted(tokenizer.get_vocab())]
    return {
        "transformers": transformers.__version__,
        "files": files,
        "cases": [
            {
                "text": text,
                "ids": tokenizer(text, padding="max_length", truncation=True).input_ids,
                "truncatedCount": tiny_tokenizer.count_truncated_tokens(
                    tokenizer, text
                ),
            }
            for text in generate_strings(count, words)
        ],
    }


def convert_files(files: dict[str, str], added_tokens: list[str]) -> dict[str, str]:
    """Returns the files that transformers saves today, which include tokenizer.json."""
    tokenizer = tiny_tokenizer.load_tokenizer(files)
    tokenizer.add_tokens(added_tokens)
    with tempfile.TemporaryDirectory() as directory:
        tokenizer.save_pretrained(directory)
        saved_files = tiny_tokenizer.read_files(Path(directory))
    return {
        name: json.dumps(json.loads(text), ensure_ascii=False)
        for name, text in saved_files.items()
    }


def create_tiny_tokenizers() -> dict[str, dict[str, str]]:
    merges = tiny_tokenizer.learn_merges([word.lower() for word in WORDS], 90)
    vocabulary = tiny_tokenizer.build_vocabulary(merges)
    config = {"model_max_length": 32}
    files = tiny_tokenizer.format_files(vocabulary, merges, config)
    special_tokens = {
        "eos_token": {"content": "<|endoftext|>", "normalized": True},
        "pad_token": "!",
    }
    added_tokens = {
        str(len(vocabulary) - 1): {"content": "<|endoftext|>", "special": True},
        str(len(vocabulary)): {"content": "<Sks>", "normalized": False},
    }
    return {
        "special-tokens-map": files
        | {
            "special_tokens_map.json": json.dumps(special_tokens),
            "added_tokens.json": json.dumps({"<Sks>": len(vocabulary)}),
        },
        "added-tokens-decoder": files
        | {
            "tokenizer_config.json": json.dumps(
                config | {"added_tokens_decoder": added_tokens}
            )
        },
        "tokenizer-json": convert_files(files, ["<cat-toy>", "<cat-toy>_1"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", type=Path, nargs="*")
    parser.add_argument("--out", type=Path, default=FIXTURE_DIRECTORY)
    arguments = parser.parse_args()
    tokenizers = {} if arguments.directories else create_tiny_tokenizers()
    for index, directory in enumerate(arguments.directories):
        files = tiny_tokenizer.read_files(directory)
        if not {"vocab.json", "tokenizer.json"} & files.keys():
            files = tiny_tokenizer.read_files(arguments.directories[0]) | files
        tokenizers[f"{index}-original"] = files
        tokenizers[f"{index}-converted"] = convert_files(files, [])
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, files in tokenizers.items():
        fixture = record_tokenizer(files, 1000 if arguments.directories else 40)
        content = json.dumps(fixture, ensure_ascii=False, separators=(",", ":"))
        (arguments.out / f"{name}.json").write_text(content + "\n")


if __name__ == "__main__":
    main()
