"""Reads tests/fixtures/*.md. The format is described in docs/adding-a-rule.md."""

import re
from dataclasses import dataclass, field
from pathlib import Path

PREAMBLE = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"
_BLOCK = re.compile(r"^```(?:python|json|yaml|sh)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
_MARK = re.compile(r"# (expect|guarded): (TRN\d+)(?: (confirmed|dismissed|inconclusive))?")


@dataclass
class Snippet:
    rule: str
    title: str
    files: dict = field(default_factory=dict)
    fixed: str | None = None

    @property
    def folder(self):
        return re.sub(r"\W+", "_", f"{self.rule} {self.title}")

    def marks(self):
        """(file, row, code, verdict or None, whether `check` shows it)"""
        return [
            (name, row, mark[2], mark[3], mark[1] == "expect")
            for name, text in self.files.items()
            for row, line in enumerate(text.splitlines(), 1)
            for mark in _MARK.finditer(line)
        ]

    def write(self, root):
        for name, text in {"pyproject.toml": "", **self.files}.items():
            path = root / self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def _read(path):
    opening, *sections = re.split(r"^## ", path.read_text(), flags=re.MULTILINE)
    shared = PREAMBLE + "".join(code + "\n" for _, code in _BLOCK.findall(opening))
    for section in sections:
        snippet = Snippet(path.stem, section.partition("\n")[0])
        for name, code in _BLOCK.findall(section):
            if name == "fixed":
                snippet.fixed = shared + code
            else:
                snippet.files[name or "main.py"] = code if name else shared + code
        yield snippet


SNIPPETS = [snippet for path in sorted(Path(__file__).with_name("fixtures").glob("*.md")) for snippet in _read(path)]


def without_marks(text):
    return re.sub(r" *# (?:expect|guarded): .*", "", text)
