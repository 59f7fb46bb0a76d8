"""What a run trains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.autocast import sole_dtype
from trainlint.facts.libraries import framework_of, last_names, receiver_of
from trainlint.graph.definitions import Module
from trainlint.graph.values import Call, Constant, Opaque, Value, spelling
from trainlint.library import frameworks, models
from trainlint.program.calls import expanded
from trainlint.program.constants import constants, named_dtype
from trainlint.program.instances import objects
from trainlint.program.operations import operation_at
from trainlint.program.origins import called, origin, present
from trainlint.program.reach import Topic, reach_of
from trainlint.program.runs import Run
from trainlint.source.words import words

_TRAINS = Topic(words("backward manual_backward fit train") | last_names(frameworks.TRAINERS))
_LOADS = Topic(
    frozenset(models.LOADING_METHODS), words("half bfloat16"), suffixes=("Model", "LM", "Generation", "Classification")
)


def first_training_step(run: Run) -> Call | None:
    """A backward pass, or the call that hands the loop to a trainer."""
    for call in run.calls(_TRAINS):
        trainer = receiver_of(call, "train", "fit")
        found = framework_of(trainer) if trainer else None
        if spelling(call) == "backward" or (found and spelling(call) in found[1].trains):
            return call
    return None


def trains(run: Run) -> bool:
    """A backward pass counts even where the way to it cannot be followed."""
    return bool(run.reach.calling("backward", "manual_backward") or first_training_step(run))


def may_train(script: Module) -> bool:
    """By the index alone."""
    return bool(reach_of(script).calling("backward", "manual_backward", "fit", *last_names(frameworks.TRAINERS)))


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
        return next(filter(None, (expanded(call).argument(None, *keywords) for call in calls)), None)


def only_evaluates(run: Run) -> bool:
    return bool(run.reach.calling("eval", "no_grad", "inference_mode")) and not trains(run)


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
