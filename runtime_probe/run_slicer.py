"""Slices of a script's set-up: its seeds, its loader and its determinism switches."""

from __future__ import annotations

from typing import Any

from trainlint.analysis.constants import UNKNOWN, constant, constants, feasible
from trainlint.analysis.determinism import Determinism
from trainlint.analysis.origin import api, called, present
from trainlint.analysis.run import runs_once
from trainlint.analysis.seeding import is_random_sampler, seeds
from trainlint.analysis.values import Attribute, AttributeStore, Call, Items, Operator, Value, source_of
from trainlint.claims import RunsDiffer
from trainlint.knowledge import randomness
from trainlint.knowledge.operations import SYMBOLS, words

from .program import CannotSlice, Program, literal

_PURE_CALLS = (
    randomness.ENTROPY.keys()
    | randomness.DRAWS.keys()
    | randomness.OWN_GENERATORS
    | words("builtins.int builtins.abs builtins.round builtins.hash builtins.str builtins.int.from_bytes math.floor")
)
_PURE_MEMBERS = words(
    "item timestamp strftime microsecond second minute hour day int entropy randint randrange integers getrandbits"
)


def two_starts(claim: RunsDiffer) -> dict[str, Any]:
    program = Program()
    lines = ["used, seen = [], {}"]
    every = list(seeds(claim.run))
    generator = randomness.DRAWS.get(called(claim.draw) or "", "torch") if claim.draw else None
    draw = [f"seen['what `{generator}` draws'] = draw_from({generator!r})()"] if generator else []
    is_early = claim.draw is not None and called(claim.draw) not in randomness.DRAWS
    lines += draw if is_early else []
    for index, seed in enumerate(every):
        if seed.entropy:
            value = _expression(seed.argument) if seed.argument else "None"
        elif any(later.entropy for later in every[index:]) and not runs_once(seed.call):
            continue
        else:
            value = literal(exact if isinstance(exact := constant(seed.argument), int) else 0)
        lines.append(f"used.append(seed_with({sorted(seed.generators)}, {value}))")
    lines += [] if is_early else draw
    if claim.loader:
        program.assume("a dataset of 256 numbers stands in for the real one")
        lines += [
            "dataset = range(256)",
            f"seen['the order of the samples'] = [each.tolist() for each in {_loader(claim.loader)}]",
        ]
    program.lines += [
        "def start(process_id):",
        *(f"    {line}" for line in lines),
        "    return seen | {'their seeds': used}",
    ]
    reads_clock = any(seed.entropy and called(seed.entropy[0]) in randomness.CLOCKS for seed in every)
    return program.finish(observation=f"differs_between_starts(start, {reads_clock})")


def _loader(loader: Call) -> str:
    size = constant(loader.argument(1, "batch_size"))
    batch_size = f"batch_size={size if type(size) is int else 1}"
    given = loader.argument(3, "sampler", "batch_sampler")
    sampler = next(filter(is_random_sampler, present(given)), None) if given else None
    if isinstance(sampler, Call):
        is_batches = called(sampler) == "torch.utils.data.BatchSampler"
        keywords = "batch_sampler" if is_batches else f"{batch_size}, sampler"
        return f"{randomness.DATA_LOADER}(dataset, {keywords}={_sampler(sampler)})"
    shuffle = loader.argument(2, "shuffle")
    shuffles = any(option is not UNKNOWN and option for option in constants(shuffle, None)) if shuffle else False
    return f"{randomness.DATA_LOADER}(dataset, {batch_size}, shuffle={shuffles})"


def _sampler(sampler: Call) -> str:
    name = called(sampler) or ""
    if name.endswith("BatchSampler"):
        (inner,) = (each for each in present(sampler.argument(0, "sampler") or sampler) if isinstance(each, Call))
        return f"{name}({_sampler(inner)}, 4, False)"
    arguments = "[1.0] * len(dataset), len(dataset)" if name.endswith("WeightedRandomSampler") else "dataset"
    return f"{name}({arguments})"


def _expression(value: Value) -> str:
    """Plain Python, made of literals, operators and calls that are known to be harmless."""
    source = next(iter(feasible(value, None)), value)
    if (exact := constant(source)) is not UNKNOWN:
        return literal(exact)
    match source:
        case Operator(operands=[left, right]) if source.name in SYMBOLS:
            return f"({_expression(left)} {SYMBOLS[source.name]} {_expression(right)})"
        case Items(keys=None):
            return "(" + "".join(f"{_expression(item)}, " for item in source.items) + ")"
        case Attribute() if source.name in _PURE_MEMBERS:
            return f"{_expression(source.base)}.{source.name}"
        case Call() if called(source) == "os.getpid":
            return "process_id"
        case Call(unpacked=[]):
            name = api(source.function)
            function = f"load({name!r})" if name in _PURE_CALLS else _expression(source.function)
            keywords = (f"{keyword}={_expression(each)}" for keyword, each in source.keywords.items())
            return f"{function}({', '.join([*map(_expression, source.arguments), *keywords])})"
    raise CannotSlice(f"the seed depends on `{source_of(value)}`, which cannot be run in isolation")


def determinism_switches(asked: Determinism) -> dict[str, Any]:
    program = Program()
    for setting in asked.settings:
        if isinstance(setting, AttributeStore):
            program.lines.append(f"torch.backends.cudnn.deterministic = {constant(setting.value) is not False}")
        elif isinstance(setting, Call):
            mode, warns = constant(setting.argument(0, "mode")), constant(setting.keywords.get("warn_only"))
            program.lines.append(f"torch.use_deterministic_algorithms({mode is not False}, warn_only={warns is True})")
    if any(request not in asked.settings for request in asked.partial):
        program.lines.append("torch.use_deterministic_algorithms(True, warn_only=True)")
    program.assume("the kernel gets random inputs of a usual size")
    return program.finish()
