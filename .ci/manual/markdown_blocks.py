"""Reads the fenced blocks of a page of the manual."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED_BLOCK = re.compile(
    r"^ *```(\w*)([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL
)

# Packages that snippets use without importing them.
IMPLICIT_IMPORTS = [
    *(f"java.{name}" for name in "awt.image nio.file time util".split()),
    *(
        f"adastep.{name}"
        for name in "analytic api backend cuda data model schedule solver tune".split()
    ),
]
JAVA_REPLACEMENTS = {
    r"\.tune\(\)": ".budget(500).tune()",
    r"\b\d+(_000)+\b": "8",
    r"Duration\.ofMillis": "Duration.ofSeconds",  # Prevents timeouts on a loaded machine.
}


@dataclass
class Block:
    location: str
    language: str
    is_runnable: bool
    text: str


def read_blocks(page: Path) -> list[Block]:
    text = page.read_text()
    blocks = []
    for fence in FENCED_BLOCK.finditer(text):
        line_number = text.count("\n", 0, fence.start()) + 1
        is_runnable = not fence[2].startswith(" needs ")
        blocks.append(
            Block(f"{page.name}:{line_number}", fence[1], is_runnable, fence[3])
        )
    return blocks


def generate_java_class(class_name: str, snippet: str, *packages: str) -> str:
    """Returns a class whose main method is `snippet`, with its workload reduced."""
    for pattern, replacement in JAVA_REPLACEMENTS.items():
        snippet = re.sub(pattern, replacement, snippet)
    imports = "".join(
        f"import {package}.*; " for package in (*IMPLICIT_IMPORTS, *packages)
    )
    main_signature = "public static void main(String[] args) throws Exception"
    return (
        f"{imports}public class {class_name} {{ {main_signature} {{\n{snippet}}} }}\n"
    )
