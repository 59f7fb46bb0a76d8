"""What only a GPU can show, as one Markdown table. It exits with 1 if any row is not as it should be.

python tests/gpu_report.py [TABLE.md]
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from snippets import SNIPPETS

ROOT = Path(__file__).parent.parent
NEED_CUDA = ("TRN408", "TRN411")


def verdicts(root, device, *flags, **options):
    """Of the fixtures' marked lines, by folder, file, row and code."""
    command = [sys.executable, "-m", "trainlint", "probe", "--select=ALL", "--output-format=json", f"--device={device}"]
    done = subprocess.run([*command, *flags], cwd=root, capture_output=True, text=True, **options)
    assert done.returncode == 1, done.stderr
    marked = {(f"{each.folder}/{name}", row, code) for each in SNIPPETS for name, row, code, *_ in each.marks()}
    found = {
        (each["filename"], each["location"]["row"], each["code"]): each["probe"] for each in json.loads(done.stdout)
    }
    return {place: probe for place, probe in found.items() if place in marked}


def fixture_rows(root, *flags, **options):
    """A name, the CPU's result, the device's, and whether that is as it should be."""
    for snippet in SNIPPETS:
        snippet.write(root)
    with ThreadPoolExecutor() as pool:
        on_cpu, on_cuda = pool.map(lambda device: verdicts(root, device, *flags, **options), ("cpu", "cuda"))
    for place in sorted(on_cpu.keys() | on_cuda.keys()):
        cpu, cuda = (each.get(place, {"verdict": "not listed", "reason": ""}) for each in (on_cpu, on_cuda))
        is_same = cpu["verdict"] == cuda["verdict"]
        is_right = "only a CUDA device" not in cuda["reason"] if place[2] in NEED_CUDA else is_same
        shown = cuda["verdict"] if is_same and place[2] not in NEED_CUDA else f"{cuda['verdict']}: {cuda['reason']}"
        yield "{2} {0}:{1}".format(*place), cpu["verdict"], shown, is_right


def overhead_rows(*options):
    def ratios(device):
        command = [sys.executable, ROOT / "benchmarks/trace_overhead.py", "--device", device, *options]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return dict(re.findall(r"(?m)^(\D+?) +\d+ ms a step +x([\d.]+)", report))

    on_cpu, on_cuda = ratios("cpu"), ratios("cuda")
    for name in ("trainlint trace", "detect_anomaly"):
        yield f"A step under {name}, against a plain one", on_cpu[name], on_cuda[name], True


def table(rows, device):
    lines = [("Check", "CPU", device, "As expected"), ("---",) * 4]
    lines += [(*cells, "yes" if is_right else "NO") for *cells, is_right in sorted(rows, key=lambda row: row[-1])]
    return "".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |\n" for line in lines)


if __name__ == "__main__":
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no CUDA device")
    with tempfile.TemporaryDirectory() as folder:
        found = [*overhead_rows("--steps", "10"), *fixture_rows(Path(folder))]
    text = table(found, f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(text, end="")
    for target in map(Path, sys.argv[1:]):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
    sys.exit(not all(row[-1] for row in found))
