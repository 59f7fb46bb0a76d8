"""What a run asks of CUDA's determinism, and the kernels in it that do not repeat."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainlint.facts.training import LoadedModel, loaded_models
from trainlint.graph.values import AttributeStore, Call, Items, Operator, Value, spelling
from trainlint.library import libraries, models
from trainlint.library import randomness as known
from trainlint.program.constants import UNKNOWN, constant, constants
from trainlint.program.origin import api, called, origin
from trainlint.program.run import Run

SWITCHES = re.compile(r"determinis|DETERMINIS|cudnn\.|sdpa?_kernel|_sdp\(")
_KERNELS = re.compile(r"attention|Transformer|flash_attn|[cC]onv|grid_sample|ctc|CTC|scatter_add|index_add")
_REFUSED = re.compile("|".join(name.rpartition(".")[2] for name in known.STRICT_MODE_REFUSES))
_WORDS = re.compile(r"seed|determinis|reproduc", re.IGNORECASE)


@dataclass
class Determinism:
    partial: list[Value] = field(default_factory=list)
    """Requests that leave attention as it is: `cudnn.deterministic`, `warn_only=True`."""
    strict: bool = False
    """Strict mode is on, or may be."""
    flash: bool = False
    """`flash_attn` is told to be deterministic, as transformers does it."""
    math_attention: bool = False
    settings: list[Value] = field(default_factory=list)
    """Every statement that sets one of torch's own switches."""


@dataclass(eq=False)
class Kernel:
    value: Value
    name: str
    """`sdpa`, `flash`, or another of `NONDETERMINISTIC_KERNELS`."""
    model: LoadedModel | None = None

    @property
    def is_attention(self) -> bool:
        return self.name in ("sdpa", "flash")


def may_be_true(value: Value | None) -> bool:
    return value is not None and any(option is UNKNOWN or option for option in constants(value, None))


def determinism(run: Run) -> Determinism:
    found = Determinism()
    for step in run.steps(SWITCHES):
        match step:
            case AttributeStore(name="deterministic") if api(step.base) == "torch.backends.cudnn":
                found.settings.append(step)
                found.partial += [step] if may_be_true(step.value) else []
            case Operator(operands=[_, key, _]) if constant(key) == "FLASH_ATTENTION_DETERMINISTIC":
                found.flash = True
            case Call():
                _read_call(step, found)
    return found


def _read_call(call: Call, found: Determinism) -> None:
    name = called(call) or ""
    warns = constant(call.argument(None, "warn_only")) is True
    if name in ("torch.use_deterministic_algorithms", "transformers.enable_full_determinism"):
        is_torch = name.startswith("torch.")
        found.settings += [call] if is_torch else []
        found.flash |= not is_torch
        if not is_torch or may_be_true(call.argument(0, "mode")):
            found.partial += [call] if warns else []
            found.strict |= not warns
    elif name in libraries.TRAINER_SETTINGS and may_be_true(call.keywords.get("full_determinism")):
        found.strict = found.flash = True
    elif name in known.SEEDERS or name in libraries.LIGHTNING_RUNNERS:
        asked = call.keywords.get("deterministic")
        found.partial += [asked] if asked and constant(asked) == "warn" else []
        found.strict |= may_be_true(asked) and constant(asked) != "warn"
    elif name == "torch.set_deterministic_debug_mode":
        found.strict = True
    elif name.startswith("torch.") and name.endswith(("sdpa_kernel", "sdp_kernel", "enable_mem_efficient_sdp")):
        backends = origin(call.arguments[0]) if call.arguments else call
        chosen = [spelling(each) for each in (backends.items if isinstance(backends, Items) else [backends])]
        found.math_attention |= not any(backend.endswith("_ATTENTION") for backend in chosen)
    elif name == "os.environ.setdefault":
        found.flash |= constant(call.argument(0)) == "FLASH_ATTENTION_DETERMINISTIC"


def unrepeatable_kernels(run: Run, asked: Determinism) -> Iterator[Kernel]:
    """Those that the run's settings leave nondeterministic."""
    for kernel in _kernels(run):
        if kernel.name == "flash":
            repeats = asked.flash and kernel.model is not None
        else:
            repeats = asked.strict or (asked.math_attention if kernel.name == "sdpa" else False)
            repeats |= kernel.name == "convolution" and bool(asked.partial)
        if not repeats and not run.may_hide(_WORDS):
            yield kernel


def cure(kernel: Kernel, run: Run) -> str:
    """What makes the kernel repeat without making this run raise."""
    if kernel.name == "flash":
        return "pass deterministic=True to flash_attn, or set FLASH_ATTENTION_DETERMINISTIC=1 for transformers"
    if kernel.name == "convolution":
        return "set torch.backends.cudnn.deterministic = True"
    eager = ["use eager attention"] * kernel.is_attention
    refused = [kernel.name] if kernel.name in known.STRICT_MODE_REFUSES.values() else _refused_by_strict_mode(run)
    if refused:
        return f"{(eager or ['compute it on the CPU'])[0]}, as strict determinism raises for {refused[0]}"
    strict = "call torch.use_deterministic_algorithms(True), with CUBLAS_WORKSPACE_CONFIG=:4096:8 on older torch"
    return ", or ".join([strict, *eager])


def _refused_by_strict_mode(run: Run) -> list[str]:
    return [name for call in run.calls(_REFUSED) if (name := known.STRICT_MODE_REFUSES.get(called(call) or ""))]


def _kernels(run: Run) -> Iterator[Kernel]:
    for model in loaded_models(run):
        chosen = model.setting("attn_implementation", "_attn_implementation")
        implementation = constant(chosen) if chosen else UNKNOWN if model.call.unpacked else None
        if implementation in (None, "sdpa") and not any(map(models.NO_SDPA_FAMILY.search, model.names)):
            yield Kernel(model.call, "sdpa", model)
        elif str(implementation).startswith("flash_attention"):
            yield Kernel(model.call, "flash", model)
    for call in run.calls(_KERNELS):
        name = called(call) or ""
        if name in known.ATTENTION_CALLS:
            yield Kernel(call, "sdpa")
        elif name in known.FLASH_CALLS and not (call.unpacked or may_be_true(call.keywords.get("deterministic"))):
            yield Kernel(call, "flash")
        elif other := known.NONDETERMINISTIC_KERNELS.get(name or f"torch.{spelling(call).removesuffix('_')}"):
            yield Kernel(call, other)
