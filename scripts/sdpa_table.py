"""Writes trainlint/library/sdpa_families.py from the source of the installed transformers."""

import importlib.metadata
import importlib.util
import re
import textwrap
from pathlib import Path

TABLE = Path(__file__).parent.parent / "trainlint" / "library" / "sdpa_families.py"


def families() -> dict[str, bool]:
    """Whether each supports SDPA, under its folder's name and those of its configuration classes."""
    found = {}
    for folder in sorted(Path(importlib.util.find_spec("transformers").origin).parent.glob("models/*/")):
        models = "".join(path.read_text() for path in folder.glob("modeling_*.py"))
        configs = re.findall(r"config(?:_class =|:) (\w+)Config\b", models)[:1]
        for name in (folder.name, *configs) if "PreTrainedModel" in models and folder.name != "auto" else ():
            key = name.replace("_", "").lower()
            found[key] = found.get(key, False) or bool(re.search(r"_supports_sdpa(?:: bool)? = True", models))
    return found


def listed(names: list[str]) -> str:
    return "words(\n" + "".join(f'    "{line} "\n' for line in textwrap.wrap(" ".join(sorted(names)), 110)) + ")"


def table() -> str:
    supports = families()
    without = [name for name, has_sdpa in supports.items() if not has_sdpa]
    lookalikes = [name for name, has_sdpa in supports.items() if has_sdpa and any(each in name for each in without)]
    return f'''"""The model families of transformers {importlib.metadata.version("transformers")}. \
scripts/sdpa_table.py writes this file."""

from trainlint.source.words import words

WITHOUT_SDPA = {listed(without)}

LOOKALIKES_WITH_SDPA = {listed(lookalikes)}
"""Their names contain one of the above."""
'''


if __name__ == "__main__":
    TABLE.write_text(table())
