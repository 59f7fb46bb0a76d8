"""Time from a keystroke to its diagnostics through a real `trainlint server`, and the server's memory.

    python benchmarks/editor_latency.py path/to/trl/trainer/grpo_trainer.py

Statements are typed key by key into the file's longest functions, so some texts do not parse and none comes twice.
The file itself is not changed. Exits with 1 if a limit is missed.
"""

import argparse
import ast
import itertools
import statistics
import sys
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from lsp_client import Client, places, span

LIMIT_MS = 150
GROWTH_LIMIT = 0.10
WARM_UP_SHARE = 0.2
FUNCTIONS = 5
BUG = "torch.log(torch.sigmoid(scores * 2))"
STATEMENT = "margin_{} = " + BUG + ".mean()"
CLEAN, FLAGGED, HALF_TYPED = "parses, clean", "parses, with the typed bug", "half-typed"


def milliseconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def keystrokes(text):
    """Each edit as (range, new text, the state that it leaves the file in)."""
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    longest = sorted(functions, key=lambda node: node.lineno - node.end_lineno)[:FUNCTIONS]
    for number, function in enumerate(itertools.cycle(longest)):
        line, indent = function.body[-1].lineno - 1, function.body[-1].col_offset
        statement = STATEMENT.format(number)
        yield span(line, 0), " " * indent + f"  # {number}\n", CLEAN
        for typed, key in enumerate(statement, 1):
            yield span(line, indent + typed - 1), key, state_of(statement[:typed])
        yield span(line, 0, line + 1, 0), "", CLEAN


def state_of(statement):
    try:
        ast.parse(statement)
    except SyntaxError:
        return HALF_TYPED
    return FLAGGED if BUG in statement else CLEAN


def percentile_95(times):
    return statistics.quantiles(times, n=20)[-1]


def measure(path, edits):
    text = path.read_text(encoding="utf-8")
    times, parse_times, megabytes = {CLEAN: [], FLAGGED: [], HALF_TYPED: []}, [], []
    with Client() as client:
        server = psutil.Process(client.process.pid)
        uri = path.as_uri()
        print(f"{path.name}: {len(text.splitlines())} lines")
        print(f"open to diagnostics: {milliseconds(lambda: client.pushed(client.open(path))):.0f} ms")

        def press(where, key, state):
            client.edit(uri, where, key)
            shown = places(client.pushed(uri))
            assert state != FLAGGED or ("TRN101", where["start"]["line"]) in shown, "the typed bug was not reported"

        for index, (where, key, state) in enumerate(itertools.islice(keystrokes(text), edits)):
            times[state].append(milliseconds(press, where, key, state))
            megabytes.append(server.memory_info().rss / 1e6)
            if index % 10 == 0:
                parse_times.append(milliseconds(ast.parse, text))
    return times, statistics.median(parse_times), megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--edits", type=int, default=1000)
    arguments = parser.parse_args()
    times, parse, megabytes = measure(arguments.file.resolve(), arguments.edits)
    print(f"ast.parse: median {parse:.0f} ms")
    everything = list(itertools.chain(*times.values()))
    for name, group in {"all edits": everything, **times}.items():
        if len(group) < 2:
            continue
        slow = percentile_95(group)
        print(
            f"{name} ({len(group)}): median {statistics.median(group):.0f} ms, "
            f"p95 {slow:.0f} ms = {slow / parse:.1f} x ast.parse"
        )
    warm = int(len(megabytes) * WARM_UP_SHARE)
    early, late = max(megabytes[:warm]), max(megabytes[-warm:])
    print(f"memory: {megabytes[0]:.0f} MB at first, peak {early:.0f} in the first {warm} edits, {late:.0f} in the last")
    return int(percentile_95(everything) > LIMIT_MS or late > early * (1 + GROWTH_LIMIT))


if __name__ == "__main__":
    sys.exit(main())
