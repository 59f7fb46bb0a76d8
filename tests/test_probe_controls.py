"""The probe clears no real bug, and confirms no finding with a failure that has another cause."""

import json
import subprocess
import textwrap

import pytest
from conftest import TRAINLINT

PREAMBLE = """\
import os, random, time, uuid, numpy, torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset
"""
ACCUMULATES = """
def train(model, optimizer, scaler, batches, accum_steps, args):
    for step, batch in enumerate(batches):
        scaler.scale(model(batch)).backward()
        if (step + 1) % accum_steps == 0:
            {}
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
"""
NEVER_CLEARS = """
def train(model, optimizer, batches, args):
    for step, batch in enumerate(batches):
        model(batch).backward()
        optimizer.step()
        {}
"""
CLIPS_SCALED = """
def train(model, optimizer, scaler, batches, args):
    for batch in batches:
        optimizer.zero_grad()
        scaler.scale(model(batch)).backward()
        {}
        scaler.step(optimizer)
        scaler.update()
"""
EACH = "for p in model.parameters(): "


def script(*lines):
    return 'if __name__ == "__main__":\n' + "".join(f"    {line}\n" for line in lines)


def filled(template, *lines):
    indent = next(line for line in template.splitlines() if "{}" in line).partition("{}")[0]
    return template.format(f"\n{indent}".join(lines))


# Real bugs beside something that hides them from a careless experiment.
CONFIRMED = {
    "TRN503 clipped while scaled": filled(ACCUMULATES, "clip_grad_norm_(model.parameters(), 1.0)"),
    "TRN503 clipped by value": filled(
        ACCUMULATES, "scaler.unscale_(optimizer)", "clip_grad_value_(model.parameters(), 1e-6)"
    ),
    "TRN503 a rate of zero": filled(ACCUMULATES, "optimizer.param_groups[0]['lr'] = 0.0"),
    "TRN210 a clip that hides the scale": """
        def train(model, optimizer, scaler, batches):
            for batch in batches:
                optimizer.zero_grad()
                scaler.scale(model(batch)).backward()
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
        """,
    "TRN210 a limit that is seldom reached": filled(CLIPS_SCALED, "clip_grad_norm_(model.parameters(), 5000.0)"),
    "TRN210 gradients that are also divided": filled(
        CLIPS_SCALED, EACH + "p.grad /= 4", "clip_grad_norm_(model.parameters(), 1.0)"
    ),
    "TRN210 noise on the gradients": filled(
        CLIPS_SCALED, EACH + "p.grad += args.noise", "clip_grad_value_(model.parameters(), 5.0)"
    ),
    "TRN502 weights that only decay": """
        def train(model, optimizer, batches):
            for batch in batches:
                optimizer.zero_grad()
                model(batch).backward()
                for p in model.parameters():
                    p.data.mul_(0.99)
        """,
    "TRN502 a schedule under a warm up": """
        def train(model, optimizer, scheduler, batches):
            for batch in batches:
                scheduler.step()
                optimizer.param_groups[0]["lr"] = 1e-3
                optimizer.zero_grad()
                model(batch).backward()
                optimizer.step()
        """,
    "TRN501 only the other network is cleared": """
        def train(generator, critic, batches):
            opt_g = torch.optim.Adam(generator.parameters())
            opt_d = torch.optim.Adam(critic.parameters())
            for batch in batches:
                opt_d.zero_grad()
                critic(batch).backward()
                opt_d.step()
                for p in critic.parameters():
                    p.requires_grad_(False)
                critic(generator(batch)).backward()
                opt_g.step()
        """,
    "TRN501 a frozen copy": """
        import copy

        def freeze(net):
            for p in net.parameters():
                p.requires_grad = False

        def train(batches):
            model = build()
            average = copy.deepcopy(model)
            freeze(average)
            optimizer = torch.optim.AdamW(model.parameters())
            for batch in batches:
                model(batch).backward()
                optimizer.step()
        """,
    "TRN508 epochs of unknown length": """
        def train(model, batches, args):
            for epoch in range(args.epochs):
                total = 0
                for step in range(args.steps):
                    loss = model(next(batches))
                    loss.backward()
                    total += loss
        """,
    "TRN507 only the first layer is registered": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = [nn.Linear(8, 8), nn.Linear(8, 8)]
                self.first = self.layers[0]
        """,
    "TRN506 a rate that a few passes miss": """
        class Block(nn.Module):
            def forward(self, x):
                return F.dropout(x, p=1e-7)
        """,
    "TRN402 bytes from the system": script("torch.manual_seed(int.from_bytes(os.urandom(4), 'little'))"),
    "TRN304 a fixed number of labels is hidden": """
        def encode(tokenizer, texts):
            batch = tokenizer(texts, padding=True)
            batch["labels"] = batch["input_ids"].clone()
            hide(batch)
            return batch

        def hide(batch):
            hide_the_end(batch)

        def hide_the_end(batch):
            batch["labels"][:, -2:] = -100
        """,
}

# With a part of the reason. First real bugs that the runs cannot see, then failures with another cause.
INCONCLUSIVE = {
    "TRN503 divided by the number of ranks": (
        filled(ACCUMULATES, EACH + "p.grad.data /= args.world_size"),
        "numbers that are out of sight",
    ),
    "TRN503 clamped by hand": (
        filled(ACCUMULATES, EACH + "p.grad.clamp_(-1e-6, 1e-6)"),
        "neither the sum nor the mean",
    ),
    "TRN501 cleared only at first": (
        filled(NEVER_CLEARS, "if step < 1000:", "    " + EACH + "p.grad.fill_(0)"),
        "it fails if `step < 1000` is false",
    ),
    "TRN501 cleared in all modes but one": (
        filled(NEVER_CLEARS, "if args.mode != 'fast':", "    " + EACH + "p.grad.fill_(0)"),
        "it fails if `args.mode != 'fast'` is false",
    ),
    "TRN501 only a part is cleared": (
        filled(NEVER_CLEARS, "for p in model.head.parameters(): p.grad.fill_(0)"),
        "`model.head` may not hold all the weights",
    ),
    "TRN501 no gradient gets through": (
        NEVER_CLEARS.replace("optimizer.step()", EACH + "p.grad.mul_(0)").format("optimizer.step()"),
        "with the fault planted",
    ),
    "TRN210 a limit that no run reaches": (
        filled(CLIPS_SCALED, "clip_grad_norm_(model.parameters(), 1e30)"),
        "with the fault planted",
    ),
    "TRN402 entropy through a function that is not run": (
        script("torch.manual_seed(ord(os.urandom(1)))"),
        "code that is not run",
    ),
    "TRN407 only the second epoch is new": (
        """
        def train(step, data):
            sampler = DistributedSampler(data)
            loader = DataLoader(data, sampler=sampler)
            for epoch in range(9):
                sampler.epoch = min(epoch, 1)
                for x, y in loader:
                    step(x, y)
        """,
        "some epochs have the same order",
    ),
    "TRN406 noise tells the copies apart": (
        """
        class Lines(IterableDataset):
            def __iter__(self):
                for line in open(self.path):
                    yield len(line) + time.time()
        """,
        "with the fault planted",
    ),
    "TRN501 decay is added to the gradient": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                model(batch).backward()
                for p in model.parameters():
                    p.grad.add_(p.data, alpha=0.01)
                optimizer.step()
                for p in model.parameters():
                    p.grad.fill_(0)
        """,
        "also once the flagged spot is cured",
    ),
    "TRN210 another optimizers gradients": (
        """
        def train(generator, critic, opt_g, opt_d, scaler, batches):
            for batch in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                scaler.scale(generator(batch)).backward()
                critic(batch).backward()
                clip_grad_norm_(critic.parameters(), 1.0)
                opt_d.step()
                scaler.step(opt_g)
                scaler.update()
        """,
        "another optimizer",
    ),
    "TRN210 a function that may unscale": (
        filled(CLIPS_SCALED, "args.prepare_gradients(scaler, optimizer)", "clip_grad_norm_(model.parameters(), 1.0)"),
        "`args.prepare_gradients` is not run",
    ),
    "TRN210 a scale of one": (
        filled(CLIPS_SCALED, "clip_grad_norm_(model.parameters(), 1.0)").replace(
            "scaler, batches, args):", "batches):\n    scaler = torch.GradScaler(init_scale=1.0, growth_interval=10**9)"
        ),
        "set up not to scale",
    ),
    "TRN210 unscaled twice": (
        filled(CLIPS_SCALED, EACH + "p.grad /= scaler.get_scale()", "clip_grad_norm_(model.parameters(), 1.0)"),
        "wrong in another way",
    ),
    "TRN209 cleared before the step": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                with torch.autocast("cuda"):
                    loss = model(batch)
                (loss / (1 / 65536)).backward()
                optimizer.zero_grad()
                optimizer.step()
        """,
        "also once the flagged spot is cured",
    ),
    "TRN207 an epsilon of zero": (
        """
        def build(model):
            model = model.half()
            return torch.optim.Adam(model.parameters(), 1e-3, (0.9, 0.99), 0.0)
        """,
        "also once the flagged spot is cured",
    ),
    "TRN303 another store hides the answer": (
        """
        def encode(prompt, answer):
            tokens = [2] + prompt + answer
            labels = tokens[1:]
            labels[: len(prompt)] = [-100] * len(prompt)
            labels[3] = -100
            return tokens[:-1], labels
        """,
        "also once the flagged spot is cured",
    ),
}

# The flagged line is right, and another fault is beside it.
DISMISSED = {
    "TRN210 a scaled limit beside divided gradients": filled(
        CLIPS_SCALED,
        EACH + "p.grad /= 4",
        "limits = {}",
        "limits.update(norm=scaler.get_scale())",
        "clip_grad_norm_(model.parameters(), limits['norm'])",
    ),
    "TRN508 another list leaks": """
        def train(model, batches):
            recent, every = [], {}
            for step, batch in enumerate(batches):
                loss = model(batch)
                loss.backward()
                every[step] = loss
                recent.append(loss)
                if len(recent) > 3 and every:
                    recent.pop(0)
        """,
}

EXPECTED = dict.fromkeys(CONFIRMED, ("confirmed", "")) | dict.fromkeys(DISMISSED, ("dismissed", ""))
EXPECTED |= {title: ("inconclusive", reason) for title, (_, reason) in INCONCLUSIVE.items()}

# What comes after a step whose fix clears the gradients, and whether that fix is said to hold.
AFTER_THE_FIX = {
    "TRN501 nothing": ("print(step)", True),
    "TRN501 a logger": ("args.log(model.head.weight.grad.norm())", None),
    "TRN501 a second optimizer": ("args.head_optimizer.step()", None),
    "TRN501 an update by hand": (EACH + "p.data.add_(p.grad, alpha=0.1)", None),
}


def name_of(title):
    return title.replace(" ", "_") + ".py"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    root = tmp_path_factory.mktemp("controls")
    sources = CONFIRMED | DISMISSED | {title: source for title, (source, _) in INCONCLUSIVE.items()}
    sources |= {title: filled(NEVER_CLEARS, line) for title, (line, _) in AFTER_THE_FIX.items()}
    for title, source in sources.items():
        (root / name_of(title)).write_text(PREAMBLE + textwrap.dedent(source))
    (root / "pyproject.toml").touch()
    done = subprocess.run([TRAINLINT, "probe", "--output-format=json"], cwd=root, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    first = {(each["filename"], each["code"]): each for each in reversed(json.loads(done.stdout))}
    return lambda title: first[name_of(title), title[:6]]


@pytest.mark.parametrize("title", EXPECTED)
def test_a_verdict_is_given_only_where_its_control_holds(probed, title):
    verdict, (expected, reason) = probed(title)["probe"], EXPECTED[title]
    assert verdict["verdict"] == expected, verdict["reason"]
    assert reason in verdict["reason"]


@pytest.mark.parametrize("title", AFTER_THE_FIX)
def test_a_fix_holds_only_if_nothing_needed_what_it_changed(probed, title):
    finding = probed(title)
    expected = AFTER_THE_FIX[title][1] if finding["fix"] else None
    assert finding["probe"]["verdict"] == "confirmed"
    assert {trial["fix_holds"] for trial in finding["probe"]["precisions"].values()} == {expected}


def test_a_real_bug_is_not_suppressed(project):
    source = PREAMBLE + CONFIRMED["TRN503 clipped while scaled"]
    project.write("a.py", source)
    assert project.run("probe", "--select", "TRN503", "--add-ignore").status == 1
    assert project.read("a.py") == source
