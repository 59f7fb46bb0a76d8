"""Along which axis a tensor holds the samples of its batch."""

from __future__ import annotations

from trainlint.facts.batches import batch_source, sample_field
from trainlint.facts.layer_calls import layers_run_by
from trainlint.facts.texts import tokenizer_of
from trainlint.graph.memory import query
from trainlint.graph.values import Attribute, Call, Element, Items, Operator, Value, spelling
from trainlint.library import datasets, layers, packages
from trainlint.library import operations as known
from trainlint.program.calls import expanded
from trainlint.program.constants import UNKNOWN, constant, feasible
from trainlint.program.flow import carriers
from trainlint.program.instances import objects
from trainlint.program.operations import Operation, operation, operation_at
from trainlint.program.origins import called, origin


def axis_expected_by(name: str, built: Call) -> int | None:
    """For a layer that mixes the positions of a sequence."""
    if name == "TransformerEncoder" and isinstance(layer := origin(built.argument(0, "encoder_layer") or built), Call):
        return axis_expected_by((called(layer) or "").removeprefix("torch.nn."), layer) if layer is not built else None
    given = expanded(built)
    if name not in packages.TIME_FIRST_LAYERS or given.unpacked or len(given.arguments) > 4:
        return None
    flag = constant(given.keywords["batch_first"]) if "batch_first" in given.keywords else False
    return None if flag is UNKNOWN else 0 if flag else 1


@query(unknown=lambda _: None)
def batch_axis(value: Value) -> tuple[int, Value] | None:
    """With the expression that shows it."""
    found = [_axis(each) for each in feasible(value, None)]
    return found[0] if found and all(each and found[0] and each[0] == found[0][0] for each in found) else None


def last_position_taken(call: Value) -> Value | None:
    """`outputs[:, -1]` of an RNN, which shows that its author has the batch first."""
    firsts = (user for holder in carriers(call) for user in holder.users if _key_of(user) == 0)
    for user in (user for first in firsts for holder in carriers(first, leave_function=False) for user in holder.users):
        index = user.operands[1] if isinstance(user, Operator) and user.name == "getitem" else None
        if isinstance(index, Items) and index.items[1:] and constant(index.items[1]) == -1:
            if all(constant(each) is None for each in index.items[0].inputs) and operation(index.items[0], "slice"):
                return user
    return None


def _key_of(part: Value) -> object:
    match part:
        case Element():
            return part.index
        case Operator(name="getitem", operands=[_, key]):
            return constant(key)
    return part.name if isinstance(part, Attribute) else None


def _axis(value: Value) -> tuple[int, Value] | None:
    if isinstance(value, Element | Operator | Attribute) and (taken := _of_a_part(value)):
        return taken
    if isinstance(value, Call):
        if (loader := batch_source(value)) or called(value) == "torch.nn.utils.rnn.pad_sequence":
            flag = constant(value.argument(1, "batch_first")) if value.argument(1, "batch_first") else False
            return _collated(loader) if loader else None if flag is UNKNOWN else (0 if flag else 1, value)
        if called(value) == "torch.autograd.Variable" and value.arguments:
            return batch_axis(value.arguments[0])
        if (applied := layers_run_by(value)) and value.arguments:
            return _after_layers(applied, value)
    found = operation_at(value)
    return _of_operation(found) if found else None


def _of_a_part(part: Value) -> tuple[int, Value] | None:
    """A batch, one of its fields, or the outputs of a layer that returns more."""
    if loader := batch_source(part):
        return _collated(loader)
    whole = origin(part.inputs[0])
    key = _key_of(part)
    if (loader := batch_source(whole)) and not isinstance(part, Attribute):
        is_a_field = isinstance(key, str) or (
            type(key) is int and (isinstance(part, Element) or _gives_tuples(loader, part))
        )
        return _collated(loader) if is_a_field else None
    if isinstance(whole, Call) and ((key == "input_ids" and tokenizer_of(whole)) or key == "last_hidden_state"):
        return 0, whole
    applied = layers_run_by(whole) if key == 0 else None
    if (
        applied
        and isinstance(whole, Call)
        and whole.arguments
        and applied[0][0] in (*layers.RECURRENT, "MultiheadAttention")
    ):
        return _after_mixing(applied[0], whole)
    return None


def _gives_tuples(loader: Call, item: Value) -> bool:
    """Or else an index would pick a sample."""
    made = [called(each) or "" for each in objects(loader.argument(0, "dataset") or loader)]
    return bool(sample_field(item)) or all(each.startswith(datasets.PLAIN) for each in made)


def _collated(loader: Call) -> tuple[int, Value] | None:
    given = expanded(loader)
    size = given.argument(1, "batch_size")
    is_plain = called(loader) == "torch.utils.data.DataLoader" and not (
        given.unpacked or "collate_fn" in given.keywords
    )
    return (0, loader) if is_plain and size and constant(size) not in (None, 1) else None


def _after_layers(applied: list[tuple[str, Call]], call: Call) -> tuple[int, Value] | None:
    if len(applied) == 1 and applied[0][0].startswith("TransformerEncoder"):
        return _after_mixing(applied[0], call)
    return (
        batch_axis(call.arguments[0])
        if all(map(layers.keeps_its_leading_axis, (name for name, _ in applied)))
        else None
    )


def _after_mixing(layer: tuple[str, Call], call: Call) -> tuple[int, Value] | None:
    """A layer that is told `batch_first=True` says what it is given. One that is not may be the mistake."""
    return batch_axis(call.arguments[0]) or ((0, layer[1]) if axis_expected_by(*layer) == 0 else None)


def _of_operation(found: Operation) -> tuple[int, Value] | None:
    name = found.name
    if name in ("view", "reshape"):
        return _reshaped(found)
    if name == "cat":
        parts, dim = origin(found["tensors"]), constant(found.get("dim"))
        return (
            next(filter(None, map(batch_axis, parts.inputs)), None)
            if isinstance(parts, Items) and dim in (-1, 2)
            else None
        )
    if name in ("add", "mul"):
        return batch_axis(found.input) or batch_axis(found["other"])
    axis, shown_by = batch_axis(found.input) or (None, found.value)
    if axis is None:
        return None
    if name in known.COPIES | known.CASTS | known.ELEMENTWISE or name in ("dropout", "layer_norm", "linear"):
        return axis, shown_by
    dims = [constant(each) for each in (*[*found.operands.values()][1:], *found.rest)]
    if not dims or not all(type(each) is int and each >= -2 for each in dims):
        return None
    if name == "permute":
        return (dims.index(axis), shown_by) if axis in dims and min(dims) >= 0 else None
    if name == "transpose" and len(dims) == 2 and (min(dims) >= 0 or (axis == 0 and 0 not in dims)):
        return sum(dims) - axis if axis in dims else axis, shown_by
    if name == "unsqueeze" and dims[0] >= -1:
        return axis + (0 <= dims[0] <= axis), shown_by
    return (axis, shown_by) if name in ("flatten", "squeeze") and dims[0] > axis else None


def _reshaped(found: Operation) -> tuple[int, Value] | None:
    """It keeps the first axis if it is given that axis's size, or only the sizes of a sample."""
    source, first = batch_axis(found.input), origin(found.rest[0]) if found.rest else None
    sized = operation(first, "size") if first else None
    is_inferred = constant(first) == -1 and len(found.rest) > 2 and constant(found.rest[1]) != 1
    is_kept = is_inferred or (sized is not None and constant(sized.get("dim")) == 0)
    if isinstance(first, Element | Operator) and spelling(origin(first.inputs[0])) in ("shape", "size"):
        is_kept = (first.index if isinstance(first, Element) else constant(first.inputs[-1])) == 0
    return source if source and source[0] == 0 and is_kept else None
