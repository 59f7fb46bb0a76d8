"""What a run trains, and in which precision."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from trainlint.graph.values import Attribute, Call, Constant, Opaque, Value, spelling
from trainlint.library import libraries, models
from trainlint.library.dtypes import HALVES
from trainlint.program.constants import constants, feasible, named_dtype
from trainlint.program.operations import operation_at
from trainlint.program.origin import called, callee_class, library_bases, objects, origin, present
from trainlint.program.run import Run

_TRAINS = re.compile(r"backward\(|\.fit\(|[tT]rainer\.train\(")
_LOADS = re.compile(r"from_pretrained|from_config|Model\(|For[A-Z]\w+\(")
_SETS_PRECISION = re.compile(r"fp16|bf16|precision|autocast")


def library_class(value: Value, names: Container[str]) -> str | None:
    """Which of the named library classes a call builds, itself or as a base of the project's own."""
    if not isinstance(value, Call):
        return None
    cls = callee_class(value) if spelling(value)[:1].isupper() else None
    candidates = sorted(library_bases(cls)) if cls else [called(value) or ""]
    return next((name for name in candidates if name in names), None)


def receiver_of(call: Call, *methods: str) -> Value | None:
    callee = call.function
    return callee.base if isinstance(callee, Attribute) and callee.name in methods else None


def first_training_step(run: Run) -> Call | None:
    """A backward pass, or the call that hands the loop to a trainer."""
    trainers = libraries.TRAINERS | libraries.LIGHTNING_RUNNERS
    for call in run.calls(_TRAINS):
        trainer = receiver_of(call, "train", "fit")
        if spelling(call) == "backward" or (
            trainer and any(library_class(each, trainers) for each in objects(trainer))
        ):
            return call
    return None


@dataclass(eq=False)
class LoadedModel:
    """A model of transformers."""

    call: Call
    names: list[str]
    """Its class and, where they can be seen, its checkpoint or configuration class."""
    pretrained: bool

    def setting(self, *keywords: str) -> Value | None:
        """A keyword of the call, or of the configuration that it is given."""
        configs = [origin(argument) for argument in self.call.inputs[1:]]
        calls = [self.call, *(config for config in configs if isinstance(config, Call))]
        return next(filter(None, (call.argument(None, *keywords) for call in calls)), None)


def loaded_models(run: Run) -> Iterator[LoadedModel]:
    for call in run.calls(_LOADS):
        name = called(call) or ""
        owner, _, method = name.rpartition(".")
        cls = owner if method in models.LOADING_METHODS else name
        if models.MODEL_CLASS.fullmatch(cls):
            source = call.argument(0, "pretrained_model_name_or_path", "config")
            yield LoadedModel(call, [cls.partition(".")[2], *_names_of(source)], method == "from_pretrained")


def _names_of(source: Value | None) -> list[str]:
    if source is None:
        return []
    built = origin(source)
    if (name := called(built)) and name.startswith("transformers.") and isinstance(built, Call):
        return [name, *_names_of(built.argument(0))]
    texts = [text for text in constants(source, None) if isinstance(text, str)]
    return texts + [
        part.value
        for part in built.inputs
        if isinstance(built, Opaque) and isinstance(part, Constant) and isinstance(part.value, str)
    ]


def half_settings(run: Run) -> Iterator[tuple[Value, str]]:
    """Each place that turns on mixed precision, with the dtype that it picks."""
    for call in run.calls(_SETS_PRECISION):
        name = called(call) or ""
        if name in libraries.TRAINER_SETTINGS:
            for keyword, dtype in (("fp16", "float16"), ("bf16", "bfloat16")):
                if _is(call.keywords.get(keyword), True):
                    yield call.keywords[keyword], dtype
        elif name == "accelerate.Accelerator" or name in libraries.LIGHTNING_RUNNERS:
            setting = call.argument(None, "mixed_precision", "precision")
            chosen = {str(each).partition("-")[0] for each in constants(setting, None)} if setting else set()
            if setting and len(chosen) == 1 and chosen <= {"16", "fp16", "bf16"}:
                yield setting, "bfloat16" if chosen == {"bf16"} else "float16"
        elif name == "torch.autocast" and (dtype_name := autocast_dtype(call)):
            yield call, dtype_name


def autocast_dtype(call: Call) -> str | None:
    """The half dtype that a call of `autocast` certainly turns on."""
    enabled, dtype = call.keywords.get("enabled"), call.argument(1, "dtype")
    if call.unpacked or (enabled and not _is(enabled, True)) or _is(call.argument(0), False):
        return None
    if dtype:
        return sole_dtype(dtype) if sole_dtype(dtype) in HALVES else None
    return "bfloat16" if _is(call.argument(0, "device_type"), "cpu") else "float16"


def sole_dtype(value: Value) -> str | None:
    found = {
        named_dtype(option) or (option.value if isinstance(option, Constant) else None)
        for option in feasible(value, None)
    }
    return str(found.pop()) if len(found) == 1 and None not in found else None


def weight_casts(run: Run, model: LoadedModel) -> Iterator[tuple[Value, str]]:
    """Each place that gives the model's weights a dtype."""
    if (setting := model.setting("dtype", "torch_dtype")) and (dtype := sole_dtype(setting)):
        yield setting, dtype
    for call in run.calls(_LOADS):
        subject, cast = receiver_of(call, "half", "bfloat16", "float", "to"), operation_at(call)
        if subject and cast and model.call in objects(subject):
            asked = (sole_dtype(each) for operand in call.inputs[1:] for each in present(operand) if named_dtype(each))
            if dtype := {"half": "float16", "bfloat16": "bfloat16", "float": "float32"}.get(cast.name) or next(
                asked, None
            ):
                yield call, dtype


def _is(value: Value | None, expected: object) -> bool:
    return value is not None and constants(value, None) == (expected,)
