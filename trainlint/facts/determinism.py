"""What a run asks of CUDA's determinism, and the kernels in it that do not repeat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from trainlint.facts.libraries import last_names
from trainlint.facts.seeding import SEEDS
from trainlint.facts.training import LoadedModel, loaded_models
from trainlint.graph.values import AttributeStore, Call, Items, Operator, Value, spelling
from trainlint.library import frameworks, models, names, randomness
from trainlint.program.calls import expanded
from trainlint.program.constants import UNKNOWN, constant, constants
from trainlint.program.instances import objects
from trainlint.program.origins import api, called, origin
from trainlint.program.reach import Topic
from trainlint.program.runs import Run
from trainlint.source.words import words

SWITCHES = Topic(
    words(
        "use_deterministic_algorithms set_deterministic_debug_mode enable_full_determinism sdpa_kernel sdp_kernel "
        "enable_flash_sdp enable_mem_efficient_sdp"
    ),
    words("deterministic full_determinism benchmark FLASH_ATTENTION_DETERMINISTIC"),
)
_KERNELS = Topic(
    last_names([*randomness.ATTENTION_CALLS, *randomness.FLASH_CALLS, *randomness.NONDETERMINISTIC_KERNELS])
    | words("scatter_add_ index_add_"),
    words("need_weights"),
)
_ATTENTION = Topic(last_names([*randomness.ATTENTION_CALLS, *randomness.FLASH_CALLS]), words("need_weights"))
_REFUSED = Topic(last_names(randomness.STRICT_MODE_REFUSES))
_FUSED_BACKENDS = words("flash mem_efficient")


@dataclass
class Determinism:
    partial: list[Value] = field(default_factory=list)
    """Requests that leave attention as it is: `cudnn.deterministic`, `warn_only=True`."""
    strict: bool = False
    """Strict mode is on, or may be."""
    flash: bool = False
    """`flash_attn` is told to be deterministic, as transformers does it."""
    backends_off: set[str] = field(default_factory=set)
    """Of SDPA. It falls back on the other while either is on."""
    settings: list[Value] = field(default_factory=list)
    """Every statement that sets one of torch's own switches."""

    @property
    def math_attention(self) -> bool:
        return self.backends_off >= _FUSED_BACKENDS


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
    warns = constant(call.argument(1, "warn_only")) is True
    if name in ("torch.use_deterministic_algorithms", "transformers.enable_full_determinism"):
        is_torch = name.startswith("torch.")
        found.settings += [call] if is_torch else []
        found.flash |= not is_torch
        if not is_torch or may_be_true(call.argument(0, "mode")):
            found.partial += [call] if warns else []
            found.strict |= not warns
    elif name in frameworks.TRAINER_SETTINGS and may_be_true(call.keywords.get("full_determinism")):
        found.strict = found.flash = True
    elif name in randomness.SEEDERS or name in frameworks.LIGHTNING_RUNNERS:
        asked = call.keywords.get("deterministic")
        found.partial += [asked] if asked and constant(asked) == "warn" else []
        found.strict |= may_be_true(asked) and constant(asked) != "warn"
    elif name == "torch.set_deterministic_debug_mode":
        mode = constant(call.argument(0, "debug_mode"))
        found.settings.append(call)
        found.partial += [call] if mode in ("warn", 1) else []
        found.strict |= mode not in ("warn", 1, "default", 0)
    elif name.startswith("torch.") and name.endswith("sdpa_kernel"):
        backends = origin(call.argument(0, "backends") or call)
        chosen = [spelling(each) for each in (backends.items if isinstance(backends, Items) else [backends])]
        found.backends_off.update(() if any(each.endswith("_ATTENTION") for each in chosen) else _FUSED_BACKENDS)
    elif name.startswith("torch.backends.cuda."):
        for backend in _FUSED_BACKENDS:
            switch = (
                call.argument(0) if name.endswith(f"enable_{backend}_sdp") else call.keywords.get(f"enable_{backend}")
            )
            found.backends_off.update([backend] if switch and constant(switch) is not True else ())
    elif name == "os.environ.setdefault":
        found.flash |= constant(call.argument(0)) == "FLASH_ATTENTION_DETERMINISTIC"


def unrepeatable_kernels(run: Run, asked: Determinism, only_attention: bool = False) -> Iterator[Kernel]:
    """Those that the run's settings leave nondeterministic."""
    for kernel in _kernels(run, _ATTENTION if only_attention else _KERNELS):
        if only_attention and not kernel.is_attention:
            continue
        if kernel.name == "flash":
            repeats = asked.flash and kernel.model is not None
        else:
            repeats = asked.strict or (asked.math_attention if kernel.name == "sdpa" else False)
            repeats |= kernel.name == "convolution" and bool(asked.partial)
        if not repeats and not _may_ask_unseen(run):
            yield kernel


def _may_ask_unseen(run: Run) -> bool:
    foreign = (site.path.rpartition(".")[2] for _, site, _ in run.foreign_calls())
    is_telling = any(names.SEEDING.search(name) and name not in SEEDS.names for name in foreign)
    return is_telling or run.steps(SWITCHES).may_hide(*SWITCHES.names)


def cure(kernel: Kernel, run: Run) -> str:
    """What makes the kernel repeat without making this run raise."""
    if kernel.name == "flash":
        return "pass deterministic=True to flash_attn, or set FLASH_ATTENTION_DETERMINISTIC=1 for transformers"
    if kernel.name == "convolution":
        return "set torch.backends.cudnn.deterministic = True"
    eager = ["use eager attention"] * kernel.is_attention
    refused = [kernel.name] if kernel.name in randomness.STRICT_MODE_REFUSES.values() else _refused_by_strict_mode(run)
    if refused:
        return f"{(eager or ['compute it on the CPU'])[0]}, as strict determinism raises for {refused[0]}"
    strict = "call torch.use_deterministic_algorithms(True), with CUBLAS_WORKSPACE_CONFIG=:4096:8 on older torch"
    return ", or ".join([strict, *eager])


def _refused_by_strict_mode(run: Run) -> list[str]:
    return [name for call in run.calls(_REFUSED) if (name := randomness.STRICT_MODE_REFUSES.get(called(call) or ""))]


def _kernels(run: Run, topic: Topic) -> Iterator[Kernel]:
    for model in loaded_models(run):
        chosen = model.setting("attn_implementation", "_attn_implementation")
        implementation = constant(chosen) if chosen else UNKNOWN if expanded(model.call).unpacked else None
        if implementation in (None, "sdpa") and all(map(models.has_sdpa, model.names)):
            yield Kernel(model.call, "sdpa", model)
        elif str(implementation).startswith("flash_attention"):
            yield Kernel(model.call, "flash", model)
    for call in run.calls(topic):
        name = called(call) or ""
        if name in randomness.ATTENTION_CALLS or _is_fused_multihead_attention(call):
            yield Kernel(call, "sdpa")
        elif name in randomness.FLASH_CALLS and not (call.unpacked or may_be_true(call.keywords.get("deterministic"))):
            yield Kernel(call, "flash")
        elif other := randomness.NONDETERMINISTIC_KERNELS.get(name or f"torch.{spelling(call).removesuffix('_')}"):
            yield Kernel(call, other)


def _is_fused_multihead_attention(call: Call) -> bool:
    """It takes SDPA only when it need not return the weights."""
    is_fused = constant(call.argument(4, "need_weights")) is False
    return is_fused and any(called(each) == "torch.nn.MultiheadAttention" for each in objects(call.function))
