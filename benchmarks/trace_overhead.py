"""The time of a GPT-2 training step under `trainlint trace` and under `detect_anomaly`, as ratios to a plain step.

Each variant is a process of its own. They take turns step by step, so a busy machine slows them all alike.

    python benchmarks/trace_overhead.py [--width 256] [--layers 4] [--batch 8] [--length 128] [--steps 50]
                                        [--device cpu]
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time

WARM_UP = 10
TRACE = [sys.executable, "-m", "trainlint", "trace", "--output-file", os.devnull]


def train(options):
    """One step for each line on stdin."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = GPT2Config(n_embd=options.width, n_layer=options.layers, n_head=4, vocab_size=4096)
    model = GPT2LMHeadModel(config).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in sys.stdin:
        start = time.perf_counter()
        ids = torch.randint(config.vocab_size, (options.batch, options.length)).to(options.device)
        with torch.autograd.detect_anomaly() if options.child == "anomaly" else contextlib.nullcontext():
            loss = model(ids, labels=ids).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        exact = loss.item().hex()  # It waits for the device.
        print(time.perf_counter() - start, exact, flush=True)


def compare(options):
    child = [sys.executable, "-W", "ignore", __file__, *sys.argv[1:], "--child"]
    commands = {
        "plain": [*child, "plain"],
        "trainlint trace": [*TRACE, "--", *child, "plain"],
        "before --from-step": [*TRACE, "--from-step", "1000000", "--", *child, "plain"],
        "detect_anomaly": [*child, "anomaly"],
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, "TRANSFORMERS_VERBOSITY": "error"}
    seconds = {name: [] for name in commands}
    with contextlib.ExitStack() as stack:
        processes = {
            name: stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            for name, command in commands.items()
        }
        for _ in range(WARM_UP + options.steps):
            losses = set()
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                elapsed, loss = process.stdout.readline().split()
                seconds[name].append(float(elapsed))
                losses.add(loss)
            assert len(losses) == 1 or options.device != "cpu", "the variants' losses differ"
    for name, times in seconds.items():
        ratios = [own / plain for own, plain in zip(times, seconds["plain"], strict=True)]
        print(
            f"{name:<20} {statistics.median(times[WARM_UP:]) * 1000:6.0f} ms a step"
            f"  x{statistics.median(ratios[WARM_UP:]):.2f}  (first steps x{statistics.median(ratios[:WARM_UP]):.2f},"
            f" all but the first x{sum(times[1:]) / sum(seconds['plain'][1:]):.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in {"--width": 256, "--layers": 4, "--batch": 8, "--length": 128, "--steps": 50}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (train if arguments.child else compare)(arguments)
