"""Traces public training scripts as they are, and then with one planted fault at a time.

    python benchmarks/trace_faults.py --repos CLONES --python PYTHON [--untraced] [PART_OF_A_NAME...]

CLONES holds a git clone of each project, named owner+name. PYTHON has torch, transformers, trl, peft, datasets,
evaluate, lightning, gymnasium, matplotlib and the packages that x-transformers needs. A fault counts if an event of
its kind names its line within 30 steps. `--untraced` only shows that each script starts.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Fault(NamedTuple):
    kind: str
    file: str
    old: str
    new: str
    line: str
    """A part of the line that the event should name."""


class Script(NamedTuple):
    project: str
    folder: str
    command: str
    faults: list[Fault]


def in_a_loop(file, optimizer, clearing=None, built=None, step=None):
    """The faults that any loop can have. `built` is the text that gives the optimizer its parameters."""
    clearing, step = clearing or f"{optimizer}.zero_grad()", step or f"{optimizer}.step()"
    faults = [
        Fault("stale-gradients", file, clearing, "pass", step),
        Fault("no-gradient", file, step, f"{optimizer}.zero_grad(); {step}", step),
        Fault("learning-rate", file, step, f"[g.update(lr=0.0) for g in {optimizer}.param_groups]; {step}", step),
    ]
    return faults + ([Fault("not-optimized", file, built, f"list({built})[:-2]", built)] if built else [])


def in_eval(file, backward):
    return Fault("wrong-mode", file, "model.train()", "model.eval()", backward)


def not_loaded(file, after):
    load = 'model.load_state_dict({f"module.{k}": v for k, v in model.state_dict().items()}, strict=False)'
    return Fault("partial-load", file, after, f"{load}; {after}", load)


def crossed(file, target):
    return Fault("broadcast", file, target, target.replace(")", ".flatten())", 1), ".flatten())")


def nan(file, loss):
    return Fault("non-finite", file, f"{loss}.backward()", f"({loss} / ({loss} * 0)).backward()", "* 0)")


def shifted(file, line):
    old = 'result["labels"] = result["input_ids"].copy()'
    return Fault("double-shift", file, old, 'result["labels"] = [r[1:] + [-100] for r in result["input_ids"]]', line)


COMMITS = {
    "pytorch/examples": "acc295dc7b90714f1bf47f06004fc19a7fe235c4",
    "karpathy/nanoGPT": "3adf61e154c3fe3fca428ad6bc3818b27a3b8291",
    "karpathy/minGPT": "37baab71b9abea1b76ab957409a1cc2fbfba8a26",
    "seungeunrho/minimalRL": "c8efed8481e3cd40e9739cfde220a55522555b57",
    "yunjey/pytorch-tutorial": "0500d3df5a2a8080ccfccbc00aca0eacc21818db",
    "lucidrains/x-transformers": "b2bccc33428acab481f9b7d63baf83bad7839d80",
    "huggingface/transformers": "cc0618a18035e65795ed47b6dcbf4896a8ba1e2c",
    "Lightning-AI/pytorch-lightning": "8baa3ab474b101e7eb682e0e6e3876fc050d7aa9",
}
WORDS = "main.py --data {data} --emsize 16 --nhid 16 --batch_size 4 --use-optimizer --lr 0.01"
NANO = (
    "train.py --device=cpu --compile=False --dataset={data} --block_size=16 --batch_size=4 --n_layer=1 --n_head=2 "
    "--n_embd=16 --dropout=0.1 --eval_iters=2 --gradient_accumulation_steps=2 --warmup_iters=5 --dtype=float32"
)
LANGUAGE = "examples/pytorch/language-modeling"
TEXT = (
    "--train_file {data}/train.txt --validation_file {data}/valid.txt --per_device_train_batch_size 2 --output_dir out"
)
CAUSAL = f"--model_name_or_path {{data}}/gpt2 --block_size 16 {TEXT}"
RL, ALL = "seungeunrho/minimalRL", "self.parameters()"
SCRIPTS = [
    Script(
        "pytorch/examples",
        "word_language_model",
        WORDS,
        [*in_a_loop("main.py", "optimizer"), in_eval("main.py", "backward"), not_loaded("main.py", "criterion = nn")],
    ),
    Script(
        "pytorch/examples",
        "word_language_model",
        f"{WORDS} --model Transformer",
        [
            Fault("sees-future", "model.py", "has_mask=True", "has_mask=False", "self.encoder(src"),
            Fault("not-optimized", "main.py", "W(model.parameters()", "W(list(model.parameters())[:-2]", "AdamW"),
            nan("main.py", "loss"),
        ],
    ),
    Script("pytorch/examples", "regression", "main.py", [nan("main.py", "output")]),
    Script("pytorch/examples", "reinforcement_learning", "reinforce.py", in_a_loop("reinforce.py", "optimizer")),
    Script(
        "pytorch/examples",
        "reinforcement_learning",
        "actor_critic.py",
        in_a_loop("actor_critic.py", "optimizer", built="model.parameters()"),
    ),
    Script(
        "karpathy/nanoGPT",
        ".",
        NANO,
        [
            *in_a_loop("train.py", "optimizer", "optimizer.zero_grad(set_to_none=True)", step="scaler.step(optimizer)"),
            in_eval("train.py", "backward"),
            Fault("sees-future", "model.py", "is_causal=True", "is_causal=False", "is_causal"),
            Fault("unshifted-labels", "train.py", "data[i+1:i+1+block_size]", "data[i:i+block_size]", "cross_entropy"),
            Fault("no-gradient", "model.py", "self.transformer.ln_f(x)", "self.transformer.ln_f(x.detach())", "detach"),
        ],
    ),
    Script(
        "karpathy/minGPT",
        ".",
        "projects/adder/adder.py --trainer.num_workers=0",
        [
            *in_a_loop("mingpt/trainer.py", "self.optimizer", "model.zero_grad(set_to_none=True)"),
            Fault("sees-future", "mingpt/model.py", "[:,:,:T,:T] == 0", "[:,:,:T,:T] == 2", "softmax(att"),
            Fault("sample-mixing", "mingpt/model.py", "softmax(att, dim=-1)", "softmax(att.clamp(-9), dim=0)", "dim=0"),
        ],
    ),
    Script(
        RL,
        ".",
        "dqn.py",
        [*in_a_loop("dqn.py", "optimizer", built="q.parameters()"), crossed("dqn.py", "q_a, target)")],
    ),
    Script(RL, ".", "ppo.py", in_a_loop("ppo.py", "self.optimizer", built=ALL)),
    Script(RL, ".", "ppo-lstm.py", in_a_loop("ppo-lstm.py", "self.optimizer", built=ALL)),
    Script(RL, ".", "sac.py", [*in_a_loop("sac.py", "self.optimizer", built=ALL), crossed("sac.py", " , target)")]),
    Script(
        "yunjey/pytorch-tutorial",
        "tutorials/01-basics/linear_regression",
        "main.py",
        [*in_a_loop("main.py", "optimizer"), crossed("main.py", "outputs, targets)")],
    ),
    Script(
        "lucidrains/x-transformers",
        ".",
        "train_copy.py",
        [
            *in_a_loop("train_copy.py", "optim", built="model.parameters()"),
            not_loaded("train_copy.py", "optim = torch"),
        ],
    ),
    Script(
        "Lightning-AI/pytorch-lightning",
        "examples/pytorch/bug_report",
        "bug_report_model.py",
        [Fault("learning-rate", "bug_report_model.py", "lr=0.1)", "lr=0.1 * 1e400)", "trainer.fit")],
    ),
    Script(
        "huggingface/transformers",
        LANGUAGE,
        f"run_clm.py --do_train --use_cpu {CAUSAL}",
        [
            shifted("run_clm.py", "trainer.train("),
            not_loaded("run_clm.py", "trainer = Trainer("),
            Fault(
                "no-update",
                "run_clm.py",
                "trainer = Trainer(",
                "model.bfloat16(); training_args.learning_rate = 1e-6; trainer = Trainer(",
                "trainer.train(",
            ),
        ],
    ),
    Script(
        "huggingface/transformers",
        LANGUAGE,
        f"run_mlm.py --do_train --use_cpu --model_name_or_path {{data}}/bert --max_seq_length 64 {TEXT}",
        [],
    ),
    Script(
        "",
        ".",
        "-m trl.scripts.sft --use_cpu --bf16 false --use_peft --model_name_or_path {data}/gpt2 "
        "--dataset_name {data}/rows --per_device_train_batch_size 2 --output_dir out",
        [],
    ),
]
MODELS = """
import sys
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer
for name, source, kind, sizes in (
    ("gpt2", "distilbert/distilgpt2", AutoModelForCausalLM, dict(n_embd=16, n_layer=1, n_head=2)),
    ("bert", "distilbert/distilbert-base-uncased", AutoModelForMaskedLM, dict(dim=24, hidden_dim=8, n_layers=1)),
):
    kind.from_config(AutoConfig.from_pretrained(source, **sizes)).save_pretrained(f"{sys.argv[1]}/{name}")
    AutoTokenizer.from_pretrained(source).save_pretrained(f"{sys.argv[1]}/{name}")
"""


def write_data(folder, python):
    chance, words = random.Random(0), [f"{a}{b}" for a in "bdfklmnst" for b in ("a", "e", "ing", "on", "us")]
    lines = [" ".join(chance.choices(words, k=20)) for _ in range(400)]
    for name in ("train", "valid", "test"):
        (folder / f"{name}.txt").write_text("\n".join(lines))
    for name in ("train", "val"):
        (folder / f"{name}.bin").write_bytes(bytes(each for _ in range(4000) for each in (chance.randrange(256), 0)))
    (folder / "rows").mkdir()
    (folder / "rows/train.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in lines))
    (folder / "gym.py").write_text("from gymnasium import *\n")  # The old name of the package.
    subprocess.run([python, "-c", MODELS, folder], check=True, capture_output=True)


def events(script, fault, data, options):
    """Each as its kind and the text of its line, or `None` for a run that failed."""
    with tempfile.TemporaryDirectory() as root:
        if script.project:
            clone = Path(options.repos, script.project.replace("/", "+"))
            clone = clone / "repo" if (clone / "repo").exists() else clone
            archive = subprocess.check_output(["git", "-C", clone, "archive", COMMITS[script.project], script.folder])
            subprocess.run(["tar", "x", "-C", root], input=archive, check=True)
        folder, report = Path(root, script.folder), Path(root, "report.json")
        if fault:
            text = (folder / fault.file).read_text()
            assert fault.old in text, fault
            (folder / fault.file).write_text(text.replace(fault.old, fault.new, 1))
        tracing = [sys.executable, "-m", "trainlint", "trace", "--steps=30", "--output-format=json", "-o", report, "--"]
        command = [options.python, *shlex.split(script.command.format(data=data))]
        done = subprocess.run(
            [*(["timeout", "20"] if options.untraced else tracing), *command],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": f"{data}:{folder}", "MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        found = [] if options.untraced else json.loads(report.read_text())["events"]
        if not found and ("Traceback" in done.stderr or done.returncode == 2):
            print(done.stderr[-600:])
            return None
        return [(each["kind"], _line(folder / each["filename"], each["location"]["row"])) for each in found]


def _line(path, row):
    return path.read_text().splitlines()[row - 1].strip() if path.exists() else ""


def main(options):
    clean, named = [], []
    with tempfile.TemporaryDirectory() as data:
        write_data(Path(data), options.python)
        for script in SCRIPTS:
            name = f"{script.project} {script.command.split()[0]}"
            if options.only and not any(each in f"{name} {script.command}" for each in options.only):
                continue
            clean.append((found := events(script, None, data, options)) == [])
            print(f"{name}: {'clean' if clean[-1] else found}", flush=True)
            for fault in () if options.untraced else script.faults:
                found = events(script, fault, data, options)
                named.append(any(kind == fault.kind and fault.line in line for kind, line in found or ()))
                print(f"  {fault.kind}: {'named' if named[-1] else f'MISSED {found}'}", flush=True)
    print(f"{sum(clean)} of {len(clean)} scripts without an event; {sum(named)} of {len(named)} faults named")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repos", required=True)
    parser.add_argument("--python", required=True)
    parser.add_argument("--untraced", action="store_true")
    parser.add_argument("only", nargs="*")
    main(parser.parse_args())
