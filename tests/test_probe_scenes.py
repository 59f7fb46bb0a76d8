"""Excerpts of the user's statements. In each pair the rule fires on both sides, and only running tells them apart."""

import json
import random
import subprocess
import textwrap
from pathlib import Path

import pytest
import torch
from conftest import TRAINLINT

PREAMBLE = """\
import os, random, numpy, torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset
"""

# The code, with `EDIT` where the two sides differ; then the edit that is harmless, and the one that is not.
PAIRS = {
    "TRN501 cleared by hand": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                model(batch).backward()
                optimizer.step()
                for p in model.parameters():
                    p.grad.fill_(EDIT)
        """,
        "0",
        "0.5",
    ),
    "TRN503 gradients divided": (
        """
        def train(model, optimizer, batches, accumulation):
            for step, batch in enumerate(batches):
                model(batch).backward()
                if (step + 1) % accumulation == 0:
                    for p in model.parameters():
                        p.grad.data /= EDIT
                    optimizer.step()
                    optimizer.zero_grad()
        """,
        "accumulation",
        "1",
    ),
    "TRN504 the flag set by hand": (
        """
        def train(model, optimizer, batches):
            model.train()
            for epoch in range(9):
                for batch in batches:
                    optimizer.zero_grad()
                    model(batch).backward()
                    optimizer.step()
                model.eval()
                for module in model.modules():
                    setattr(module, "training", EDIT)
        """,
        "True",
        "False",
    ),
    "TRN505 switched in a loop": (
        """
        def train(model, optimizer, batches, test_batches):
            for batch in batches:
                optimizer.zero_grad()
                model(batch).backward()
                optimizer.step()
            for module in model.modules():
                setattr(module, "training", EDIT)
            for batch in test_batches:
                print(model(batch))
        """,
        "False",
        "True",
    ),
    "TRN508 a list that is kept short": (
        """
        def train(model, batches):
            recent = []
            for batch in batches:
                loss = model(batch)
                loss.backward()
                recent.append(loss)
                if len(recent) > EDIT:
                    recent.pop(0)
        """,
        "10",
        "1000",
    ),
    "TRN209 scaled by hand": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                with torch.autocast("cuda"):
                    loss = model(batch)
                optimizer.zero_grad()
                (loss / (1 / EDIT)).backward()
                optimizer.step()
        """,
        "1024",
        "1",
    ),
    "TRN508 a deque": (
        """
        from collections import deque

        def train(model, batches):
            recent = deque(maxlen=EDIT)
            for batch in batches:
                loss = model(batch)
                loss.backward()
                recent.append(loss)
        """,
        "2",
        "None",
    ),
    "TRN508 a block without gradients": (
        """
        def train(model, batches):
            total = 0
            for batch in batches:
                loss = model(batch)
                loss.backward()
                with torch.set_grad_enabled(bool(EDIT)):
                    total += loss
        """,
        "False",
        "True",
    ),
    "TRN210 unscaled by hand": (
        """
        def train(model, optimizer, scaler, batches):
            for batch in batches:
                optimizer.zero_grad()
                scaler.scale(model(batch)).backward()
                for p in model.parameters():
                    p.grad /= EDIT
                optimizer.step()
        """,
        "scaler.get_scale()",
        "2",
    ),
    "TRN207 an epsilon by position": (
        """
        def build(model):
            model = model.cuda().half()
            return torch.optim.Adam(model.parameters(), 1e-3, (0.9, 0.99), EDIT)
        """,
        "1e-4",
        "1e-8",
    ),
    "TRN402 the range of the seed": (
        """
        if __name__ == "__main__":
            torch.manual_seed(random.randint(7, EDIT))
        """,
        "7",
        "80",
    ),
    "TRN405 workers that are seeded by rank": (
        """
        def load(data, rank):
            def reseed(worker):
                base = torch.initial_seed() % 2**31 + EDIT
                torch.manual_seed(base)
                random.seed(base)
                numpy.random.seed(base)

            sampler = DistributedSampler(data)
            generator = torch.Generator().manual_seed(0)
            return DataLoader(data, sampler=sampler, num_workers=2, generator=generator, worker_init_fn=reseed)
        """,
        "rank",
        "1",
    ),
    "TRN405 a loader without workers": (
        """
        def reseed(worker):
            random.seed(42 + worker)

        def load(data):
            return DataLoader(data, num_workers=min(EDIT, 9), worker_init_fn=reseed)
        """,
        "0",
        "4",
    ),
    "TRN407 the epoch set by hand": (
        """
        def train(step, data):
            sampler = DistributedSampler(data)
            loader = DataLoader(data, sampler=sampler)
            for epoch in range(9):
                sampler.epoch = EDIT
                for x, y in loader:
                    step(x, y)
        """,
        "epoch",
        "0",
    ),
    "TRN410 a listing that is sorted in place": (
        """
        def split(root):
            files = os.listdir(root)
            head = files
            files[:] = EDIT(files)
            return head[100:]
        """,
        "sorted",
        "list",
    ),
    "TRN410 a set of numbers": (
        """
        def ids(text):
            return {label: index for index, label in enumerate(set(map(EDIT, text.split())))}
        """,
        "int",
        "str",
    ),
    "TRN506 a rate that train() sets": (
        """
        class Block(nn.Module):
            def train(self, mode=True):
                self.p = 0.1 if mode else EDIT
                return super().train(mode)

            def forward(self, x):
                return F.dropout(x, self.p)
        """,
        "0.0",
        "0.05",
    ),
    "TRN507 registered one by one": (
        """
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.layers = [nn.Linear(width, 8), nn.Linear(8, 8)]
                self.first = self.layers[EDIT]
                self.last = self.layers[1]
        """,
        "0",
        "1",
    ),
    "TRN303 a token before the prompt": (
        """
        def encode(prompt, answer):
            tokens = EDIT + prompt + answer
            labels = tokens[1:]
            labels[: len(prompt)] = [-100] * len(prompt)
            return tokens[:-1], labels
        """,
        "[2]",
        "[]",
    ),
    "TRN304 padding that is hidden in place": (
        """
        def encode(tokenizer, texts):
            batch = tokenizer(texts, padding=True)
            batch["labels"] = batch["input_ids"].clone()
            hide(batch)
            return batch

        def hide(batch):
            hide_padding(batch)

        def hide_padding(batch):
            batch["labels"][batch["attention_mask"] == EDIT] = -100
        """,
        "0",
        "2",
    ),
    "TRN302 logits that are cut class-first": (
        """
        def loss(model, tokens):
            logits = model(tokens).logits.transpose(1, 2)[..., EDIT]
            labels = tokens[:, 1:]
            return F.cross_entropy(logits, labels[:, 1:])
        """,
        "1:-1",
        ":-2",
    ),
}

# Code that the probe must not judge, with a part of the reason that it gives.
UNDECIDED = {
    "TRN501 a cure behind a setting": (
        """
        def train(model, optimizer, batches, args):
            for batch in batches:
                model(batch).backward()
                optimizer.step()
                if args.forget:
                    for p in model.parameters():
                        p.grad.fill_(0)
        """,
        "settings that are out of sight",
    ),
    "TRN501 a statement that raises": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                model(batch).backward()
                optimizer.step()
                for p in model.parameters():
                    p.grad.fill_("nothing")
        """,
        "`p.grad.fill_('nothing')` does not run on the stand-ins (TypeError",
    ),
    "TRN507 layers that are handed on": (
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = [nn.Linear(8, 8)]
                self.net = library.chain(self.layers)
        """,
        "`library.chain` is not run, and may register the layer",
    ),
    "TRN501 an in-place function that is not run": (
        """
        def train(model, optimizer, batches):
            for batch in batches:
                model(batch).backward()
                optimizer.step()
                torch._foreach_zero_([p.grad for p in model.parameters()])
        """,
        "`torch._foreach_zero_` is not run",
    ),
    "TRN501 a wrapped optimizer": (
        """
        class Warm(torch.optim.SGD):
            def step(self):
                super().step()

        def train(model, batches, name):
            optimizer = {"warm": Warm()}[name]
            for batch in batches:
                model(batch).backward()
                optimizer.step()
        """,
        "wrapped in a class of the project's",
    ),
    "TRN504 a switch that may come last": (
        """
        def train(model, optimizer, batches, args):
            model.train()
            for epoch in range(args.epochs):
                for batch in batches:
                    optimizer.zero_grad()
                    model(batch).backward()
                    optimizer.step()
                if epoch >= args.epochs - 1:
                    model.eval()
        """,
        "it depends on when `epoch >= args.epochs - 1` holds",
    ),
    "TRN207 only an adapter is trained": (
        """
        def build(model):
            model.half()
            for name, p in model.named_parameters():
                p.requires_grad = "lora" in name
            return torch.optim.AdamW(model.parameters())
        """,
        "not among those that are cast",
    ),
    "TRN402 a range that is not known": (
        """
        if __name__ == "__main__":
            torch.manual_seed(random.randint(settings.low, settings.high))
        """,
        "a range that is not known",
    ),
}

# Bugs as people write them, where a careless run would see nothing.
AWKWARD = {
    "TRN503 a long period": """
        def train(model, optimizer, batches):
            accumulation = 32
            for step, batch in enumerate(batches):
                model(batch).backward()
                if (step + 1) % accumulation != 0:
                    continue
                optimizer.step()
                optimizer.zero_grad()
        """,
    "TRN502 a limit that is seldom reached": """
        def train(model, optimizer, batches):
            for batch in batches:
                optimizer.zero_grad()
                nn.utils.clip_grad_norm_(model.parameters(), 500.0)
                model(batch).backward()
                optimizer.step()
        """,
    "TRN501 an endless loop with exits": """
        def train(model, optimizer, stream, args):
            step = args.start
            while True:
                if args.dry_run:
                    return
                try:
                    loss = model(next(stream))
                except StopIteration:
                    break
                loss.backward()
                optimizer.step()
                step += 1
                if step >= args.steps:
                    break
        """,
    "TRN508 a weighted loss": """
        def train(model, batches):
            total = 0.0
            for x, y in batches:
                loss = 0.5 * F.mse_loss(model(x), y)
                loss.backward()
                total += loss
        """,
    "TRN501 the probe's own names": """
        def train(model, optimizer, scene, few, free, counted):
            for torch in range(few):
                if scene.free and free:
                    model(counted).backward()
                    optimizer.step()
        """,
    "TRN209 several weighted terms": """
        def train(model, optimizer, batches):
            for x, y in batches:
                with torch.autocast("cuda"):
                    out = model(x)
                    loss = 100 * F.l1_loss(out, y) + F.mse_loss(out, y)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
    "TRN504 every 500 steps and at the end": """
        def train(model, optimizer, batches):
            for epoch in range(3):
                model.train()
                for step, batch in enumerate(batches, 1):
                    optimizer.zero_grad()
                    model(batch).backward()
                    optimizer.step()
                    if step % 500 == 0 or step == len(batches):
                        print(model.__class__, model.eval())
        """,
    "TRN508 now and then into the callers list": """
        def train(model, batches, history):
            for step, batch in enumerate(batches):
                loss = model(batch)
                loss.backward()
                if step % 100 == 0:
                    history.append(loss)
        """,
    "TRN405 a draw that depends on the sample": """
        class Captions(Dataset):
            def __init__(self, seed):
                self.rng = numpy.random.RandomState(seed)

            def __getitem__(self, index):
                return self.rng.choice(self.captions[index], size=self.shape)
        """,
    "TRN401 a sampler of few indices": """
        if __name__ == "__main__":
            indices = list(range(len(data)))
            list(DataLoader(data, sampler=torch.utils.data.SubsetRandomSampler(indices[-1:] + [10**6])))
        """,
    "TRN403 a sample of data that is not known": """
        if __name__ == "__main__":
            torch.manual_seed(0)
            held_out = random.sample(files, 1000)
        """,
    "TRN506 whole channels at a low rate": """
        class Block(nn.Module):
            def forward(self, x):
                return F.dropout3d(x, 0.01)
        """,
    "TRN507 buffers alone": """
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.norms = [nn.BatchNorm2d(width, affine=False)]
        """,
    "TRN507 a width that heads must divide": """
        class Net(nn.Module):
            def __init__(self, width, depth):
                super().__init__()
                self.blocks = [nn.TransformerEncoderLayer(width, 8) for _ in range(depth)]
                for block in self.blocks:
                    nn.init.xavier_uniform_(block.linear1.weight)
        """,
    "TRN303 tokens in a tensor": """
        def build(tokens, prompt):
            labels = tokens[1:].clone()
            labels[: len(prompt)] = -100
            return labels
        """,
    "TRN303 a tensor of joined lists": """
        def build(tokenizer, prompt, answer):
            prompt_ids = tokenizer.encode(prompt)
            ids = torch.tensor(prompt_ids + tokenizer.encode(answer) + [tokenizer.eos_token_id])
            labels = ids[1:].clone()
            labels[: len(prompt_ids)] = -100
            return ids[:-1], labels
        """,
    "TRN505 one helper for both passes": """
        def run(model, batch):
            return model(batch)

        def validate(model, batches):
            for batch in batches:
                run(model, batch)

        def train(model, optimizer, batches):
            model.train()
            for batch in batches:
                optimizer.zero_grad()
                run(model, batch).backward()
                optimizer.step()
            validate(model, batches)
        """,
}


def name_of(title, side=""):
    return f"{title}{side}.py".replace(" ", "_").replace("'", "")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    sources = {name_of(title): source for title, source in AWKWARD.items()}
    sources |= {name_of(title): source for title, (source, _) in UNDECIDED.items()}
    for title, (source, *edits) in PAIRS.items():
        sources |= {name_of(title, side): source.replace("EDIT", edit) for side, edit in enumerate(edits)}
    for name, source in sources.items():
        (root / name).write_text(PREAMBLE + textwrap.dedent(source))
    (root / "pyproject.toml").touch()
    return root


@pytest.fixture(scope="module")
def probed(root):
    """What `check` reports, by file and code, with the probe's verdicts."""

    def run(*arguments):
        done = subprocess.run([TRAINLINT, *arguments, "--output-format=json"], cwd=root, capture_output=True, text=True)
        assert done.returncode == 1, done.stderr
        return {(each["filename"], each["code"]): each["probe"] for each in json.loads(done.stdout)}

    verdicts = run("probe", f"--repro={root.parent / 'scene_repro'}")
    return {key: verdicts[key] for key in run("check")}


@pytest.mark.parametrize("title", PAIRS)
def test_one_edit_flips_the_verdict(probed, title):
    harmless, harmful = (probed[name_of(title, side), title[:6]] for side in (0, 1))
    assert (harmless["verdict"], harmful["verdict"]) == ("dismissed", "confirmed"), (harmless, harmful)


@pytest.mark.parametrize("title", UNDECIDED)
def test_what_cannot_be_told_is_inconclusive(probed, title):
    verdict = probed[name_of(title), title[:6]]
    assert verdict["verdict"] == "inconclusive"
    assert UNDECIDED[title][1] in verdict["reason"]


@pytest.mark.parametrize("title", AWKWARD)
def test_awkward_bugs_are_confirmed(probed, title):
    verdict = probed[name_of(title), title[:6]]
    assert verdict["verdict"] == "confirmed", verdict


def test_a_script_holds_the_users_statements_and_fails_by_itself(root, probed):
    (script,) = (root.parent / "scene_repro").glob("trn501*cleared_by_hand1*")
    assert "p.grad.fill_(0.5)" in script.read_text()
    python = Path(TRAINLINT).with_name("python")
    done = subprocess.run([python, script], capture_output=True, text=True)
    assert done.stderr.strip().endswith("AssertionError: step 2 also applied earlier batches' gradients")


def test_no_statement_of_an_excerpt_reaches_the_disk(project):
    mark = str(project.root / "ran")
    effects = [
        f"open({mark!r}, 'w').write(str(p))",
        f"torch.save(p, {mark!r})",
        f"os.system('touch {mark}' + str(p)[:0])",
        f"pathlib.Path({mark!r}).write_text(str(p))",
        f"p.detach().numpy().tofile({mark!r})",
        f"list(map(p.detach().numpy().dump, [{mark!r}]))",
        f"eval('open')({mark!r}, 'w', p.dim())",
        f"__import__('os').mkdir({mark!r}, p.dim())",
        f"getattr(p.detach().numpy(), 'tofile')({mark!r})",
        f"save(p, {mark!r})",
    ]
    for number, effect in enumerate(effects):
        project.write(
            f"a{number}.py",
            f"""
            import os, pathlib, torch

            def save(tensor, path):
                with open(path, "wb") as file:
                    torch.save(tensor, file)

            def train(model, optimizer, batches):
                for batch in batches:
                    model(batch).backward()
                    optimizer.step()
                    for p in model.parameters():
                        p.note = {effect}
                        p.other = (p.dim(), {effect})
            """,
        )
    found = project.findings("probe", "--select", "TRN501")
    assert [each["probe"]["verdict"] for each in found] == ["confirmed"] * len(effects)
    assert not Path(mark).exists()


def test_verdicts_agree_with_running_the_whole_loop(project):
    """Loops that clear their gradients by hand, wholly, partly or at the wrong time."""
    chance = random.Random(0)
    clearings = ["p.grad.mul_({})", "p.grad.data.fill_({})", "p.grad.sub_(p.grad * (1 - {}))", "p.grad[:] = {}"]
    tests = ["True", "turn % 2 == 0", "turn % 1 == 0", "turn < 2"]

    def final_weights(source):
        torch.manual_seed(0)
        model, namespace = torch.nn.Linear(3, 1), {}
        exec(source, namespace)
        namespace["train"](model, torch.optim.SGD(model.parameters(), lr=0.1), torch.rand(6, 3))
        return model.weight

    loop = """
def train(model, optimizer, batches):
    for turn, batch in enumerate(batches):
        model(batch).sum().backward()
        optimizer.step()
        if {}:
            for p in model.parameters():
                {}
"""
    correct, expected = final_weights(loop.format("True", "p.grad = None")), {}
    for number in range(24):
        clearing = chance.choice(clearings).format(chance.choice([0, 0, 0.5]))
        source = loop.format(chance.choice(tests), clearing)
        project.write(f"a{number}.py", "import torch\n" + source)
        expected[f"a{number}.py"] = "dismissed" if final_weights(source).equal(correct) else "confirmed"
    assert set(expected.values()) == {"confirmed", "dismissed"}
    assert {each["filename"]: each["probe"]["verdict"] for each in project.findings("probe")} == expected
