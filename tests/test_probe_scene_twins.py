"""Correct twins for claims about loops, data, modules and labels.

The claim is taken from a program with the bug, and raised by force on the same program with the cure.
"""

import textwrap
from dataclasses import dataclass
from itertools import product

import pytest
from trainlint.runtime_probe.prober import Prober
from trainlint.runtime_probe.slice.excerpt.twins import moved_to

from trainlint import api
from trainlint.linting.checker import Checker
from trainlint.linting.config import Configuration
from trainlint.source.workspace import Workspace

HEAD = """\
import hooks, itertools, operator, os, random, numpy, torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, get_worker_info

"""
MODEL = "nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.1))"


@dataclass
class Kind:
    code: str
    """It has the bug unless `CURE` is one of the cures. `EXTRA` ends the signature, and `GIVEN` the call."""
    subjects: str
    cure: str
    odd_cure: str
    """In a spelling that no rule knows."""
    result: str = ""
    """The variable that the cure assigns."""


def loop(body, setup=""):
    head = f"""
        def train(model, optimizer, batches, held_out, EXTRA):
            {setup}
        """
    tail = f"""

        if __name__ == "__main__":
            torch.manual_seed(0)
            network = {MODEL}
            train(network, torch.optim.SGD(network.parameters()), torch.load("a.pt"), torch.load("b.pt"), GIVEN)
        """
    return textwrap.dedent(head) + textwrap.indent(textwrap.dedent(body).strip(), "    ") + textwrap.dedent(tail)


def script(body):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"def main(data, EXTRA):\n{body}\n\nif __name__ == '__main__':\n    main(torch.load('data.pt'), GIVEN)\n"


def trains(loader):
    return f"""
        model = {MODEL}
        optimizer = torch.optim.SGD(model.parameters())
        for batch in {loader}:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        """


SCALER = "scaler = torch.amp.GradScaler()"
KINDS = {
    "TRN501": Kind(
        loop("""
            for batch in batches:
                model(batch).sum().backward()
                optimizer.step()
                CURE
            """),
        "optimizer",
        "optimizer.zero_grad()",
        "[setattr(p, 'gr' + 'ad', None) for group in optimizer.param_groups for p in group['params']]",
    ),
    "TRN502 never stepped": Kind(
        loop("""
            for batch in batches:
                optimizer.zero_grad()
                model(batch).sum().backward()
                CURE
            """),
        "optimizer",
        "optimizer.step()",
        "[p.data.sub_(getattr(p, 'grad')) for group in optimizer.param_groups for p in group['params']]",
    ),
    "TRN502 clipped too early": Kind(
        loop("""
            for batch in batches:
                optimizer.zero_grad()
                clip_grad_norm_(model.parameters(), 1.0)
                model(batch).sum().backward()
                CURE
                optimizer.step()
            """),
        "model",
        "clip_grad_norm_(model.parameters(), 1.0)",
        "[p.grad.div_(max(1.0, float(p.grad.norm()))) for p in model.parameters()]",
    ),
    "TRN503": Kind(
        loop("""
            for step, batch in enumerate(batches):
                F.mse_loss(model(batch), batch).backward()
                if (step + 1) % 5 == 0:
                    CURE
                    optimizer.step()
                    optimizer.zero_grad()
            """),
        "model",
        "[p.grad.div_(5) for p in model.parameters()]",
        "[operator.itruediv(p.grad, 5) for p in model.parameters()]",
    ),
    "TRN504": Kind(
        loop("""
            for epoch in range(3):
                CURE
                for batch in batches:
                    optimizer.zero_grad()
                    model(batch).sum().backward()
                    optimizer.step()
                model.eval()
                with torch.no_grad():
                    for val_batch in held_out:
                        print(model(val_batch))
            """),
        "model",
        "model.train()",
        "getattr(model, 'train')()",
    ),
    "TRN505": Kind(
        loop("""
            for epoch in range(3):
                model.train()
                for batch in batches:
                    optimizer.zero_grad()
                    model(batch).sum().backward()
                    optimizer.step()
                CURE
                with torch.no_grad():
                    for val_batch in held_out:
                        print((model(val_batch).argmax(-1) == 0).float().mean())
            """),
        "model",
        "model.eval()",
        "[setattr(each, 'training', False) for each in model.modules()]",
    ),
    "TRN508": Kind(
        loop(
            """
            for batch in batches:
                optimizer.zero_grad()
                loss = model(batch).sum()
                loss.backward()
                optimizer.step()
                CURE
                losses.append(loss)
            print(losses)
            """,
            "losses = []",
        ),
        "loss",
        "loss.detach()",
        "operator.methodcaller('detach')(loss)",
        "loss",
    ),
    "TRN210 a scaled clip": Kind(
        loop(
            """
            for batch in batches:
                optimizer.zero_grad()
                scaler.scale(model(batch).sum()).backward()
                CURE
                clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
            """,
            SCALER,
        ),
        "scaler, optimizer",
        "scaler.unscale_(optimizer)",
        "list(map(scaler.unscale_, [optimizer]))",
    ),
    "TRN210 no update": Kind(
        loop(
            """
            for batch in batches:
                optimizer.zero_grad()
                scaler.scale(model(batch).sum()).backward()
                scaler.step(optimizer)
                CURE
            """,
            SCALER,
        ),
        "scaler",
        "scaler.update()",
        "getattr(scaler, 'update')()",
    ),
    "TRN401": Kind(
        script("        CURE" + trains("DataLoader(data, shuffle=True)")),
        "data",
        "torch.manual_seed(0)",
        "[library.manual_seed(0) for library in (torch,)]",
    ),
    "TRN402": Kind(
        script(
            """
        seed = random.randrange(10**6)
        CURE
        torch.manual_seed(seed)"""
            + trains("data")
        ),
        "seed",
        "seed * 0 + 7",
        "divmod(seed, 10**7)[0]",
        "seed",
    ),
    "TRN403": Kind(
        script(
            """
        torch.manual_seed(0)
        CURE
        random.shuffle(data)"""
            + trains("data")
        ),
        "data",
        "random.seed(0)",
        "getattr(random, 'seed')(0)",
    ),
    "TRN404": Kind(
        script("""
            CURE
            model = nn.Linear(4, 4)
            torch.manual_seed(0)
            optimizer = torch.optim.SGD(model.parameters())
            for batch in data:
                optimizer.zero_grad()
                model(batch).sum().backward()
                optimizer.step()
            """),
        "data",
        "torch.manual_seed(1)",
        "torch.default_generator.manual_seed(1)",
    ),
    "TRN407": Kind(
        script(f"""
            torch.manual_seed(0)
            model = {MODEL}
            optimizer = torch.optim.SGD(model.parameters())
            sampler = DistributedSampler(data)
            loader = DataLoader(data, sampler=sampler)
            for epoch in range(3):
                CURE
                for batch in loader:
                    optimizer.zero_grad()
                    model(batch).sum().backward()
                    optimizer.step()
            """),
        "sampler, epoch",
        "sampler.set_epoch(epoch)",
        "setattr(sampler, 'seed', epoch)",
    ),
    "TRN406": Kind(
        """
        class Lines(IterableDataset):
            def __init__(self, EXTRA):
                self.attend = ATTEND

            def __iter__(self):
                rows, attend = open("rows.txt"), self.attend
                CURE
                for row in rows:
                    yield row

        if __name__ == "__main__":
            torch.manual_seed(0)
            print(*DataLoader(Lines(GIVEN), num_workers=2))
        """,
        "rows",
        "itertools.islice(rows, get_worker_info().id, None, 2) if get_worker_info() else rows",
        "[row for at, row in enumerate(rows) if at % 2 == getattr(get_worker_info(), 'id', 0)]",
        "rows",
    ),
    "TRN410": Kind(
        """
        class Files(Dataset):
            def __init__(self, folder, EXTRA):
                files = os.listdir(folder)
                CURE
                self.files = files

            def __getitem__(self, index):
                return torch.load(self.files[index])

        files = Files("data", GIVEN)
        """,
        "files",
        "files.sort()",
        "getattr(files, 'sort')()",
    ),
    "TRN507": Kind(
        """
        class Net(nn.Module):
            def __init__(self, EXTRA):
                super().__init__()
                self.parts = [nn.Linear(4, 4) for _ in range(2)]
                CURE

            def forward(self, x):
                return self.parts[1](self.parts[0](x))

        network = Net(GIVEN)
        """.replace("CURE", "module = self\n                CURE"),
        "module",
        "[module.add_module(str(at), each) for at, each in enumerate(module.parts)]",
        "module._modules.update(dict(zip('ab', module.parts)))",
    ),
    "TRN506": Kind(
        """
        class Net(nn.Module):
            def __init__(self, EXTRA):
                super().__init__()
                self.attend = ATTEND

            def forward(self, x):
                rate, module, attend = 0.1, self, self.attend
                CURE
                return F.dropout(x, rate)

        network = Net(GIVEN)
        """,
        "rate, module",
        "rate if module.training else 0.0",
        "rate * vars(module)['training']",
        "rate",
    ),
    "TRN207 Adam": Kind(
        script(f"""
            torch.manual_seed(0)
            model = {MODEL}
            model.half()
            CURE
            optimizer = torch.optim.Adam(model.parameters())
            for batch in data:
                optimizer.zero_grad()
                model(batch).sum().backward()
                optimizer.step()
            """),
        "model",
        "model.float()",
        "[setattr(p, 'data', p.data.double()) for p in model.parameters()]",
    ),
    "TRN304": Kind(
        """
        def collate(texts, tokenizer, EXTRA):
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            labels = batch["input_ids"].clone()
            CURE
            return {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"], "labels": labels}

        def main(texts, tokenizer):
            return collate(texts, tokenizer, GIVEN)
        """,
        "labels, batch",
        "labels.masked_fill_(batch['attention_mask'] == 0, -100)",
        "labels.mul_(batch['attention_mask']).sub_((1 - batch['attention_mask']) * 100)",
    ),
    "TRN301": Kind(
        """
        from transformers import AutoModelForCausalLM

        def loss_of(ids, EXTRA):
            logits = AutoModelForCausalLM.from_pretrained("gpt2")(ids).logits
            labels = ids
            CURE
            return F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, :-1].flatten())

        print(loss_of(torch.load("ids.pt"), GIVEN))
        """,
        "labels",
        "F.pad(labels[:, 1:], (0, 1), value=-100)",
        "labels.roll(-1, 1)",
        "labels",
    ),
}
HELPER = "def attend(SUBJECTS):\n    return CURE\n\n"
PLACES = {
    # What stands in the slot, the code before the program, and another file.
    "on the line": ("CURE", "", ""),
    "in a helper": ("attend_(SUBJECTS)", HELPER.replace("attend", "attend_"), ""),
    "in another file": ("helpers.attend(SUBJECTS)", "import helpers\n\n", HELPER),
    "behind a default flag": (
        "attend_(SUBJECTS)",
        "def attend_(SUBJECTS, careful=True):\n    if careful:\n        return CURE\n    return FIRST\n\n",
        "",
    ),
    "in an object that a constructor sets up": (
        "Keeper(SUBJECTS).attend()",
        "class Keeper:\n    def __init__(self, SUBJECTS):\n        self.held = [SUBJECTS]\n\n"
        "    def attend(self):\n        [SUBJECTS] = self.held\n        return CURE\n\n",
        "",
    ),
    "in the caller": ("attend(SUBJECTS)", HELPER.replace("attend", "given"), ""),
}


def write(root, kind, place, cure):
    slot, before, other = PLACES[place]
    slot = f"{kind.result} = {slot}" if kind.result else slot
    is_given = place == "in the caller"
    names = {"EXTRA": "attend" * is_given, "GIVEN": "given" * is_given, "ATTEND": "attend" if is_given else "None"}
    names |= {"CURE": cure, "SUBJECTS": kind.subjects, "FIRST": kind.result or "None"}
    (root / "pyproject.toml").touch()
    for name, text in {
        "main.py": before + textwrap.dedent(kind.code).replace("CURE", slot),
        "helpers.py": other,
    }.items():
        for word, code in names.items():
            text = text.replace(word, code)
        (root / name).write_text(HEAD + text)
    return str(root / "main.py")


@pytest.fixture(scope="module")
def verdict_on(tmp_path_factory):
    def verdict(name, place, cure):
        kind, root = KINDS[name], tmp_path_factory.mktemp("twin")
        path = write(root, kind, "on the line", kind.result or "None")
        claims = Checker(Configuration({"select": name.split()[:1]})).lint(path).claims
        (claim,) = claims.values()
        write(root, kind, place, cure or kind.result or "None")
        return prober.verdict(moved_to(api.Project(Workspace()), claim), [api.Precision.FP32])

    with Prober(device="cpu") as prober:
        yield verdict


NOT_SETTLED = {
    # The odd cure is a call that the probe does not run, or one that its control cannot take away.
    *product(("TRN502 clipped too early", "TRN508", "TRN401", "TRN403", "TRN506"), PLACES, ["odd cure"]),
    ("TRN508", "in the caller", "bug"),
    *product(["TRN301"], ["in the caller", "behind a default flag"], ["cure", "odd cure"]),
    ("TRN301", "in the caller", "bug"),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", KINDS)
def test_only_the_twin_without_the_cure_is_confirmed(verdict_on, name, place):
    for twin, cure in {"bug": "", "cure": KINDS[name].cure, "odd cure": KINDS[name].odd_cure}.items():
        verdict, right = verdict_on(name, place, cure), "dismissed" if cure else "confirmed"
        assert verdict.outcome == ("inconclusive" if (name, place, twin) in NOT_SETTLED else right), verdict.reason


@pytest.mark.parametrize("name", KINDS)
def test_code_that_is_not_run_may_hold_the_cure(verdict_on, name):
    assert verdict_on(name, "on the line", f"hooks.attend({KINDS[name].subjects})").outcome == "inconclusive"
