"""The precisions that a project uses, from its scripts' code, options, configs and launch scripts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trainlint.facts.autocast import autocast_dtype, autocast_of
from trainlint.facts.libraries import last_names, library_class
from trainlint.facts.training import loaded_models, trains
from trainlint.graph.definitions import Function, Module, Part, part_of
from trainlint.graph.memory import remembered
from trainlint.graph.values import Call, Choice, Imported, Operator, Value, spelling
from trainlint.index.uses import NOT_A_LITERAL
from trainlint.library import frameworks, models
from trainlint.library import operations as known
from trainlint.library.dtypes import HALVES
from trainlint.library.frameworks import Framework
from trainlint.library.precision import EVERY_PRECISION, Precision
from trainlint.program.calls import expanded
from trainlint.program.constants import constant, constants, feasible, named_dtype
from trainlint.program.entry_points import starts_of
from trainlint.program.instances import objects
from trainlint.program.options import settled_values
from trainlint.program.origins import api, called, resolve
from trainlint.program.reach import Topic
from trainlint.program.runs import Run, run_of
from trainlint.source.words import words

_HALF_WORDS = words("half bfloat16 float16 HalfTensor BFloat16Tensor")
_CHOICES = Topic(
    words("autocast from_pretrained from_argparse_args")
    | last_names([*frameworks.FRAMEWORKS, *frameworks.TRAINER_SETTINGS]),
    _HALF_WORDS,
)
_PURE = {"float16": Precision.FP16, "bfloat16": Precision.BF16}
_MIXED = {"float16": Precision.AMP_FP16, "bfloat16": Precision.AMP_BF16}


def precisions_in_use(value: Value) -> tuple[Precision, ...]:
    """Those of the scripts that reach the code. A library gets all."""
    *_, site = value.call_chain()
    module, function = site.scope.module, part_of(site.scope)
    return EVERY_PRECISION if is_exported(module) else _of_callers(function or module)


def serves_others(function: Function) -> bool:
    """Whether it is a package's, and is there for code outside the project: none of its scripts leads to it."""
    module = function.module
    is_packaged = module.project.module(os.path.join(os.path.dirname(module.path), "__init__.py"))
    return is_exported(module) or bool(is_packaged and not starts_of([function]).scripts)


@remembered
def _of_callers(code: Function | Module) -> tuple[Precision, ...]:
    parts: Sequence[Part] = code.statements if isinstance(code, Module) else [code]
    starts = starts_of(parts)
    runs = [run for run in map(run_of, starts.scripts) if run and not run.reach.parts.keys().isdisjoint(parts)]
    scripts = [run.module for run in runs] or _scripts_registering(code if isinstance(code, Module) else code.module)
    chosen = {each for script in scripts for each in _of_script(script)}
    return tuple(each for each in Precision if each in chosen) if chosen and starts.is_complete else EVERY_PRECISION


def _scripts_registering(module: Module) -> list[Module]:
    """Those that import the file for the models that it enters in timm's registry, and build one by its name."""
    if models.ENTERS_THE_REGISTRY not in module.outline.words:
        return []
    importers = module.project.importers(module, Path(module.path).stem)
    return [each for each in importers if models.BUILDS_FROM_THE_REGISTRY in each.outline.words and run_of(each)]


@remembered
def is_exported(module: Module) -> bool:
    """Whether it lies in a package that others can install."""
    project, folder = module.project, os.path.dirname(module.path)
    root = project.root_of(module)
    is_packaged = project.module(os.path.join(folder, "__init__.py")) or folder.startswith(
        os.path.join(root, "src", "")
    )
    return bool(is_packaged) and bool(
        project.text_of_file(os.path.join(root, "setup.py"))
        or "[build-system]" in project.text_of_file(os.path.join(root, "pyproject.toml"))
    )


@remembered
def _of_script(script: Module) -> set[Precision]:
    """Nothing for a script that neither trains nor chooses a half precision, such as a model's smoke test."""
    run = run_of(script)
    assert run
    chosen = {each for call in run.calls(_CHOICES) for each in _chosen_by(call, run)}
    if not trains(run):
        is_deliberate = any(each.autocast for each in chosen) and chosen != set(Precision)
        return chosen if is_deliberate and not any(loaded_models(run)) else set()
    if not run.reach.is_complete:
        return set(Precision)
    walk = run.steps(_CHOICES)
    unwalked = [part.piece.uses for part in run.reach.leading_to(_CHOICES) if not walk.entered(part)]
    if any(uses.calls_any(["autocast", "half", "bfloat16"]) or "torch.float16" in uses.reads for uses in unwalked):
        return set(Precision)
    return {Precision.FP32, *(chosen or _suggested_by_options(run))}


def _chosen_by(call: Call, run: Run) -> Iterable[Precision]:
    name = library_class(call, frameworks.FRAMEWORKS) or called(call) or ""
    given = expanded(call)
    if name == "torch.autocast":
        enabled, dtype, device = autocast_of(call)
        halves = (
            _halves(dtype, else_any=True)
            if dtype
            else {"cuda": ["float16"], "cpu": ["bfloat16"]}.get(str(device), HALVES)
        )
        return [] if constant(enabled) is False else [_MIXED[each] for each in halves]
    if name in frameworks.TRAINERS:
        settings = given.argument(1, "args")
        is_seen = settings is None or all(called(each) in frameworks.TRAINER_SETTINGS for each in objects(settings))
        return [] if is_seen else _MIXED.values()
    if name in frameworks.TRAINER_SETTINGS:
        flags = {Precision.AMP_FP16: given.keywords.get("fp16"), Precision.AMP_BF16: given.keywords.get("bf16")}
        is_open = given.unpacked or name.startswith("trl.")  # TRL turns bf16 on by itself.
        return [each for each, flag in flags.items() if (constant(flag) is not False if flag else is_open)]
    if framework := frameworks.FRAMEWORKS.get(name):
        return _of_framework(given, framework)
    if name.endswith((".from_argparse_args", "MixedPrecision", "MixedPrecisionPolicy")):
        return Precision
    if models.loads_pretrained(name):
        dtype = given.argument(None, "dtype", "torch_dtype")  # Without one, a checkpoint keeps its own.
        return [_PURE[each] for each in (_halves(dtype, else_any=True) if dtype else HALVES)]
    if call in run.steps(_CHOICES).followed or name in ("torch.finfo", "functools.partial"):
        return []
    casts = [known.FIXED_CASTS.get(spelling(call), "")] if not call.arguments else []
    return [
        _PURE[each] for each in (*casts, *(half for one in call.inputs[1:] for half in _halves(one))) if each in _PURE
    ]


def _of_framework(call: Call, framework: Framework) -> Iterable[Precision]:
    setting = call.argument(None, *framework.precision)
    if setting is None:
        is_open = framework.is_configured_outside or call.unpacked or "plugins" in call.keywords
        return Precision if is_open else []
    given = (each for option in feasible(setting, None) for each in settled_values(option) or constants(option, None))
    return [each for word in given for each in frameworks.PRECISION_WORDS.get(str(word), EVERY_PRECISION)]


def _halves(dtype: Value, else_any: bool = False) -> list[str]:
    """The half dtypes that the value is seen to name. With `else_any`, one that is not known may name either."""
    found = resolve(dtype)
    options = objects(dtype) if else_any or isinstance(found, Choice | Operator | Imported) else []
    named_dtypes = [named_dtype(each) if (api(each) or "").startswith("torch.") else None for each in options]
    return [each for each in HALVES if each in named_dtypes or (else_any and None in named_dtypes)]


def _suggested_by_options(run: Run) -> Iterable[Precision]:
    """The code shows no half precision, so an option for one goes to something that cannot be read."""
    parts = run.reach.parts
    declared = {name for part in parts for name in part.piece.uses.options}
    signs = [name for name in declared if not frameworks.PRECISION_OPTIONS.isdisjoint([name, *name.split("_")])]
    for name in sorted(frameworks.PRECISION_OPTIONS):
        if any(part.piece.uses.mentions([name]) for part in parts):
            given = [each.value for each in run.module.project.settings_of(name, run.module)]
            signs += [name for each in given if each is True or each is NOT_A_LITERAL]
            signs += [str(each) for each in given if "16" in str(each)]
    is_bfloat16 = all("bf16" in each or "bfloat16" in each for each in signs)
    return [] if not signs else [Precision.BF16, Precision.AMP_BF16] if is_bfloat16 else Precision


def half_settings(run: Run) -> Iterator[tuple[Value, str]]:
    """Each place that is seen to turn on mixed precision, with the dtype that it picks."""
    for call in map(expanded, run.calls(_CHOICES)):
        name = called(call) or ""
        if name in frameworks.TRAINER_SETTINGS:
            for keyword, dtype in (("fp16", "float16"), ("bf16", "bfloat16")):
                if constant(call.keywords.get(keyword)) is True:
                    yield call.keywords[keyword], dtype
        elif name in frameworks.FRAMEWORKS and (setting := call.argument(None, *frameworks.FRAMEWORKS[name].precision)):
            yield from (
                (setting, each.activations) for each in frameworks.PRECISION_WORDS.get(str(constant(setting)), ())
            )
        elif name == "torch.autocast" and (dtype_name := autocast_dtype(call)):
            yield call, dtype_name
