"""How the logits and the labels of a token loss line up in time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from trainlint.facts.batches import sample_field
from trainlint.facts.libraries import built_by
from trainlint.graph.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Element,
    Items,
    Operator,
    Parameter,
    Value,
    spelling,
)
from trainlint.library import names
from trainlint.library import operations as known
from trainlint.program.constants import constant, number
from trainlint.program.instances import objects
from trainlint.program.naming import is_named
from trainlint.program.operations import Operation, operation, operation_at, strip
from trainlint.program.origins import api, called, identity, origin, present, resolve
from trainlint.source.words import words

_KEEP_POSITIONS = (
    known.COPIES | known.CASTS | known.RESHAPES | known.WRAPPERS | words("transpose permute t rearrange tolist")
)
_POSITION_WISE = words("log_softmax softmax log tanh div mul dropout")
_MOVE_TOKENS = words("cat pad roll setitem gather index_select narrow where masked_fill")
_WRAP_TOKENS = words("numpy.array numpy.asarray torch.LongTensor torch.Tensor builtins.list")
_ONE = "one"


@dataclass
class Track:
    """A tensor whose position `t` holds position `t + offset` of the root."""

    root: Value
    offset: Counter[Hashable] = field(default_factory=Counter)
    """A sum of unknown integers and of ones, so that `data[i + 1 :]` compares with `data[i:]`."""
    steps: list[Value] = field(default_factory=list)
    """From the tensor back to the root, which is not among them."""

    @property
    def ahead(self) -> int:
        """The part of the offset that is written as a number."""
        return self.offset[_ONE]


@dataclass
class Alignment:
    logits: Track
    labels: Track
    inputs: Track | None
    """The model's input, where it has the same root as the labels."""
    layers: list[Call]
    """The calls between the input and the logits."""

    @property
    def shift(self) -> int | None:
        """How far each label lies ahead of the token under its logits. Without inputs, the loss's own share."""
        total = Counter(self.labels.offset)
        total.subtract(self.logits.offset)
        total.subtract(self.inputs.offset if self.inputs else {})
        return None if any(count for term, count in total.items() if term != _ONE) else total[_ONE]


def as_token_loss(found: Operation) -> Operation | None:
    """A token loss as it is, and `log_softmax(logits).gather(dim, labels)` as the `nll_loss` that it computes."""
    if found.name != "gather":
        return found
    is_scored = operation(strip(found.input, known.SAME_ELEMENTS), "log_softmax") and operation(
        found["index"], "unsqueeze", "getitem"
    )
    return (
        Operation("nll_loss", found.value, {"input": found.input, "target": found["index"]}, complete=False)
        if is_scored
        else None
    )


def alignment(loss: Operation) -> Alignment:
    logits, labels = track(loss.input, logits=True), track(loss["target"], ignoring=True)
    wanted = identity(labels.root)
    for argument, layers in fed_into(logits.root):
        inputs = track(argument)
        if identity(inputs.root) == wanted:
            return Alignment(logits, labels, inputs, layers)
    return Alignment(logits, labels, None, [])


def track(value: Value, logits: bool = False, ignoring: bool = False, any_index: bool = False, depth: int = 0) -> Track:
    """With `ignoring`, positions that are set to an ignored label still count as the same tokens.

    With `any_index`, every selection is passed, and the offset means nothing.
    """
    found = Track(origin(value))
    while len(found.steps) < 60 and (
        before := _step_back(found, logits, ignoring, depth) or (any_index and _selected_from(found.root))
    ):
        found.steps.append(found.root)
        found.root = origin(before)
    return found


def _selected_from(value: Value) -> Value | None:
    step = operation_at(value)
    return step.input if step and step.name == "getitem" and not isinstance(constant(step["index"]), str) else None


def _step_back(found: Track, logits: bool, ignoring: bool, depth: int) -> Value | None:
    value = found.root
    if isinstance(value, Choice):
        options = present(value)
        tracks = (
            [track(option, logits, ignoring, depth=depth + 1) for option in options]
            if len(options) < 4 and depth < 2 and value not in options
            else []
        )
        same = all(
            (identity(each.root), each.offset) == (identity(tracks[0].root), tracks[0].offset) for each in tracks
        )
        return options[0] if tracks and same else None
    if field_value := sample_field(value):
        return field_value
    step = operation_at(value)
    if isinstance(value, Call) and called(value) in _WRAP_TOKENS:
        return value.argument(0)
    if step is None:
        return value.base if isinstance(value, Attribute) and value.name in ("data", "T") else None
    if step.name in _KEEP_POSITIONS or (logits and step.name in _POSITION_WISE):
        return step.input
    if step.name == "stack" and isinstance(rows := origin(step["tensors"]), Operator) and rows.name == "comprehension":
        return rows.operands[0]
    if step.name == "comprehension" and len(step.operands) == 1:
        return step.input
    if step.name == "getitem" and (start := _start_in_time(step["index"], logits)) is not None:
        found.offset.update(start)
        return step.input
    if ignoring and step.name in ("setitem", "masked_fill") and _is_ignored(step["value"]):
        return step.input
    if ignoring and step.name == "where":
        kept = [step[name] for name in ("input", "other") if not _is_ignored(step[name])]
        return kept[0] if len(kept) == 1 else None
    return None


def _is_ignored(label: Value) -> bool:
    found = origin(label)
    if isinstance(found, Operator) and found.name == "mul" and isinstance(repeated := origin(found.operands[0]), Items):
        return all(map(_is_ignored, repeated.items))
    return (number(label) or 0) < 0 or is_named(label, names.IGNORED_LABEL)


def _start_in_time(index: Value, logits: bool) -> Counter[Hashable] | None:
    """Where an index made of slices starts on the time axis; `None` for any other index."""
    found = origin(index)
    parts = [origin(part) for part in found.items] if isinstance(found, Items) else [found]
    slices = [part for part in parts if isinstance(part, Operator) and part.name == "slice"]
    if len(slices) + sum(isinstance(part, Constant) and part.value in (..., None) for part in parts) < len(parts):
        return None
    if any(constant(each.operands[2]) is not None for each in slices):
        return None
    start: Counter[Hashable] = Counter()
    for each in slices:
        is_vocabulary = logits and each is parts[-1] and (len(parts) > 2 or constant(parts[0]) is ...)
        if not is_vocabulary:
            start.update(_terms(each.operands[0]))
    return start


def _terms(value: Value, depth: int = 0) -> Counter[Hashable]:
    exact, found = constant(value), origin(value)
    if exact is None or (type(exact) is int and exact >= 0):
        return Counter({_ONE: exact or 0})
    if isinstance(found, Operator) and found.name == "add" and depth < 8:
        total = _terms(found.operands[0], depth + 1)
        total.update(_terms(found.operands[1], depth + 1))
        return total
    return Counter({identity(value): 1})


def fed_into(output: Value) -> Iterator[tuple[Value, list[Call]]]:
    """The arguments of layers from which a path that moves no position leads to the output, with its calls."""
    pending: list[tuple[Value, list[Call]]] = [(output, [])]
    seen: set[Value] = set()
    while pending and len(seen) < 400:
        value, layers = pending.pop()
        value = origin(value)
        if value in seen:
            continue
        seen.add(value)
        step = operation_at(value)
        if isinstance(value, Call) and step is None:
            arguments = _layer_arguments(value)
            yield from ((argument, [*layers, value]) for argument in arguments)
            pending += [(argument, [*layers, value]) for argument in arguments]
        else:
            pending += [(part, layers) for part in _position_wise_parts(value, step)]


def _layer_arguments(call: Call) -> list[Value]:
    is_function = api(call.function) is not None and not (called(call) or "").startswith("torch.nn.functional.")
    if is_function or is_named(call, names.REWRITES_TOKENS) or "labels" in call.keywords:
        return []
    if any(built_by(each).endswith(("2d", "3d")) for each in objects(call.function)):  # It works on images.
        return []
    if "decoder_input_ids" in call.keywords:
        return [call.keywords["decoder_input_ids"]]
    spread = map(input_ids_of, call.unpacked)
    return [
        *call.arguments[:1],
        *filter(None, [call.argument(None, "input_ids", "inputs_embeds", "idx", "x")]),
        *spread,
    ]


def _position_wise_parts(value: Value, step: Operation | None) -> list[Value]:
    if step is None:
        if isinstance(value, Attribute):
            return [value.base] if value.name in ("logits", "last_hidden_state", "T") else []
        return (
            list(value.inputs) if isinstance(value, Choice) or (isinstance(value, Element) and value.index == 0) else []
        )
    if step.name == "getitem":
        start = _start_in_time(step["index"], logits=True)
        picks_output = constant(step["index"]) in (0, "logits") and isinstance(resolve(step.input), Call)
        return (
            [step.input]
            if picks_output or (start is not None and not any(start.values()) and not _is_ids(step))
            else []
        )
    if step.name in _MOVE_TOKENS | known.BOOLEAN_RESULTS | known.LIKE_CONSTRUCTORS or step.name in (
        "size",
        "mean",
        "sum",
    ):
        return []
    return [step.operands[name] for name in ("input", "other") if name in step.operands]


def _is_ids(step: Operation) -> bool:
    return isinstance(origin(step.input), Parameter)


def slices_ahead(value: Value) -> bool:
    """Whether the expression drops the first element of an axis, or rolls one, as a shift of labels does."""
    step = operation_at(value)
    if step is None or step.name not in ("getitem", "roll"):
        return False
    if step.name == "roll":
        return True
    start = _start_in_time(step["index"], logits=False)
    return start is not None and start[_ONE] == 1 and spelling(step.input) not in ("shape", "size", "argv")


def drops_last(value: Value) -> bool:
    step = operation_at(value)
    index = origin(step["index"]) if step and step.name == "getitem" else None
    parts = map(origin, index.items) if isinstance(index, Items) else [index]
    return any(
        isinstance(part, Operator) and part.name == "slice" and constant(part.operands[1]) == -1 for part in parts
    )


def sources(labels: Value, depth: int = 0) -> list[Value]:
    """The tensors that the labels are picked from, on every path."""
    root = track(labels, any_index=True).root
    if not isinstance(root, Choice) or depth > 3:
        return [root]
    return list(dict.fromkeys(each for option in present(root) for each in sources(option, depth + 1)))


def input_ids_of(batch: Value) -> Value:
    """`batch["input_ids"]`, which nobody has to write for `model(**batch)` to read it."""
    return Operator(batch.node, batch.place, "getitem", [batch, Constant(batch.node, batch.place, "input_ids")])
