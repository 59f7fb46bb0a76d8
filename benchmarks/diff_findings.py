"""Shows how the findings on the corpus differ between two revisions: `diff_findings.py main HEAD [OPTION...]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from corpus import unpack

REPOSITORY = Path(__file__).resolve().parent.parent


def findings(revision: str, options: list[str]) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        source, site = Path(folder, "source"), Path(folder, "site")
        commit = subprocess.check_output(["git", "rev-parse", revision], cwd=REPOSITORY, text=True).strip()
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", REPOSITORY, source], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=source, check=True)
        subprocess.run([sys.executable, "-m", "venv", site], check=True)
        subprocess.run([site / "bin" / "pip", "install", "--quiet", source], check=True)
        command = [site / "bin" / "trainlint", "--no-cache", "--isolated", "--exit-zero", "--output-format=concise"]
        return set(subprocess.check_output([*command, "--quiet", *options], cwd=unpack(), text=True).splitlines())


if __name__ == "__main__":
    before, after = (findings(revision, sys.argv[3:]) for revision in sys.argv[1:3])
    for line in sorted(before ^ after):
        print("+" if line in after else "-", line)
    print(f"{len(after - before)} new, {len(before - after)} gone, {len(before & after)} unchanged")
