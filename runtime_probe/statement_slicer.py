"""Single statements of the user's, run on stand-ins: loaders, samplers, containers, dropout."""

from __future__ import annotations

from typing import Any

from trainlint.analysis.algebra import constant_and_rest
from trainlint.analysis.constants import UNKNOWN, constant, named_dtype
from trainlint.analysis.operations import Operation, operation_at
from trainlint.analysis.origin import api, called
from trainlint.analysis.values import AttributeStore, Call, Items, Value, source_of, spelling
from trainlint.claims import DataRepeats, Misbehaves, OrderVaries
from trainlint.knowledge.randomness import SEEDERS

from .program import CannotSlice, Program, literal
from .spelling import write

_STAND_INS = {
    "mask": "x > 0",
    "dim": "0",
    "dim0": "0",
    "dim1": "1",
    "p": "0.5",
    "dropout_p": "0.5",
    "min": "0.0",
    "max": "0.0",
}


def data_repeats(claim: DataRepeats) -> dict[str, Any]:
    program, call = Program(), claim.source
    assert isinstance(call, Call)
    program.assume("a small dataset stands in for the real one")
    match claim.across:
        case "sampler epochs":
            shuffle, seed = _or(call.argument(3, "shuffle"), True), _or(call.argument(4, "seed"), 0)
            program.lines.append(f"sampler = torch.utils.data.DistributedSampler(range(64), 2, 0, {shuffle}, {seed})")
            observed = "repeats(list(sampler), list(sampler), 'two epochs have the same order')"
        case "workers":
            generator = f"load({called(call)!r})({_or(call.argument(0), 0) if call.inputs[1:] else ''})"
            program.lines.append(f"first, second = draws_by_worker({generator}.random)")
            observed = "repeats(first, second, 'two workers draw the same numbers')"
        case "worker epochs":
            offset, rest = constant_and_rest(call.arguments[0])
            seed = " + ".join([literal(int(offset)), *["worker_id"] * len(rest)])
            generators = sorted(SEEDERS[called(call) or ""].generators)
            program.lines.append(
                f"epoch = lambda: draws_by_worker(draw_from({generators[0]!r}), worker_init_fn=lambda worker_id: "
                f"seed_with({generators}, {seed}))"
            )
            observed = "repeats(epoch(), epoch(), 'two epochs draw the same numbers')"
        case "ranks":
            program.lines.append(
                "rank = lambda: draws_by_worker(draw_from('torch'), "
                f"generator=torch.Generator().manual_seed({_or(call.argument(0), 0)}))"
            )
            observed = "repeats(rank(), rank(), 'the workers of two ranks draw the same numbers')"
        case "iterable":
            bounds = [constant(each) for each in call.arguments] if called(call) == "builtins.range" else []
            count = len(range(*bounds)[:8]) if bounds and all(type(each) is int for each in bounds) else 8
            program.lines.append(f"first, second = samples_by_worker(lambda: range({count}))")
            observed = "repeats(first, second, 'two workers yield the same samples')"
        case "loader ranks":
            program.assume("every rank has the same seed")
            program.lines.append(
                "rank = lambda: torch.manual_seed(0) and list(map(int, torch.utils.data.DataLoader(range(64), "
                f"shuffle={_or(call.argument(2, 'shuffle'), False)})))"
            )
            observed = "repeats(rank(), rank(), 'two ranks read the same batches')"
    return program.finish(observation=observed)


def _or(value: Value | None, stand_in: object) -> str:
    exact = constant(value)
    return literal(stand_in if exact is UNKNOWN else exact)


def order_varies(claim: OrderVaries) -> dict[str, Any]:
    program, name = Program(), spelling(claim.source)
    if called(claim.source) == "builtins.set":
        program.assume("the set holds several strings")
        return program.finish(observation="order_of_a_set()")
    program.assume("the folder holds several files")
    if dotted := called(claim.source):
        listing = f"load({dotted!r})(str(folder{' / ' + repr('*') if 'glob' in name else ''}))"
    else:
        listing = f"folder.{name}({repr('*') if 'glob' in name else ''})"
    return program.finish(observation=f"order_of_a_listing(lambda folder: {listing})")


def misbehaves(claim: Misbehaves) -> dict[str, Any]:
    program, statement = Program(), claim.statement
    found = operation_at(statement)
    if claim.fault in ("dropout", "discarded"):
        if found is None:
            raise CannotSlice(f"`{source_of(statement.inputs[0])}` is not known to be pure")
        program.lines += ["x = torch.randn(1, 8, 8)", "before = x.clone()"]
        if claim.fault == "discarded":
            _run(program, found)
            return program.finish(
                observation="(x.dtype == before.dtype and torch.equal(x, before), 'the tensor is as it was')"
            )
        program.assume("the module is in eval mode, and its rate is not 0")
        passes = ", ".join(_run(program, found) for _ in range(2))
        return program.finish(observation=f"(not torch.equal({passes}), 'two passes in eval mode differ')")
    if claim.fault == "adam":
        program.lines += [
            "weight = torch.ones(4, dtype=torch.float16, requires_grad=True)",
            "(weight * 0).sum().backward()",
            f"{called(statement)}([weight]).step()",
        ]
        return program.finish(
            observation="(not weight.isfinite().all(), 'a step on a zero gradient gives NaN weights')"
        )
    assert isinstance(statement, AttributeStore)
    return _unregistered(program, statement) if claim.fault == "unregistered" else _attribute(program, statement)


def _run(program: Program, found: Operation) -> str:
    tensors = dict.fromkeys(("input", "query", "key", *["value"] * (found.name != "masked_fill")), "x")
    operands = {
        name: tensors.get(name)
        or (
            literal(exact)
            if (exact := constant(operand)) is not UNKNOWN and not name.startswith("dim")
            else _STAND_INS.get(name, "2.0")
        )
        for name, operand in found.operands.items()
        if name not in ("attn_mask", "is_causal", "scale", "enable_gqa", "dtype")
    }
    rest = {
        "view": ["-1"],
        "reshape": ["-1"],
        "permute": ["2", "1", "0"],
        "to": [f"torch.{next(filter(None, map(named_dtype, found.rest)), 'float64')}"],
    }
    return write(program, found, operands, rest.get(found.name, []), "result")


def _unregistered(program: Program, store: AttributeStore) -> dict[str, Any]:
    is_dict = (isinstance(store.value, Items) and store.value.keys is not None) or type(
        store.value.node
    ).__name__ == "DictComp"
    container = "{'layer': torch.nn.Linear(2, 2)}" if is_dict else "[torch.nn.Linear(2, 2)]"
    program.assume("a linear layer stands in for the real ones")
    program.lines += ["module = torch.nn.Module()", f"setattr(module, {store.name!r}, {container})"]
    return program.finish(observation="(not list(module.parameters()), 'parameters() does not list the layer')")


def _attribute(program: Program, store: AttributeStore) -> dict[str, Any]:
    if api(store.base):
        flags = (
            "[getattr(torch.backends.cudnn, flag) for flag in ('enabled', 'benchmark', 'deterministic', 'allow_tf32')]"
        )
        program.lines += [
            f"before = {flags}",
            f"setattr(torch.backends.cudnn, {store.name!r}, {_or(store.value, True)})",
        ]
        return program.finish(observation=f"({flags} == before, 'no flag of cuDNN changed')")
    wanted = constant(store.value) is True
    program.lines += [
        f"weight = torch.ones(1, requires_grad={not wanted})",
        f"setattr(weight, {store.name!r}, {wanted})",
    ]
    return program.finish(observation=f"(weight.requires_grad != {wanted}, 'requires_grad is as it was')")
