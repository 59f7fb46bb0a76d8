"""Makes autocast on a CPU follow CUDA's policy. The CPU's own lifts far fewer operators to fp32.

Kernels on the `AutocastCPU` dispatch key see composite operators' parts, as CUDA's do. This holds for
the whole process and uses private APIs, so it checks itself against fake CUDA tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_LIBRARIES: list[torch.library.Library] = []  # Their kernels last as long as they do.
_SELF_TEST: list[Callable[[torch.Tensor], torch.Tensor]] = [
    torch.sigmoid,
    torch.log,
    lambda x: x.sum(),
    lambda x: x.softmax(-1),
    lambda x: x.float() @ x.float(),
    lambda x: x**2,
    lambda x: x.mean(),
    lambda x: torch.nn.functional.normalize(x),
]


def follow_cuda_policy(lists: dict[str, list[str]]) -> bool:
    """Whether it worked."""
    try:
        _install(lists)
        return all(agrees_with_cuda(compute) for compute in _SELF_TEST)
    except Exception:
        return False


def _install(lists: dict[str, list[str]]) -> None:
    policies = {name: policy for policy, names in lists.items() for name in names}
    registered: Callable[[str], list[str]] = torch._C._dispatch_get_registrations_for_dispatch_key
    on_cuda, on_cpu = (
        {name for name in registered(key) if name.startswith("aten::")} for key in ("AutocastCUDA", "AutocastCPU")
    )
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    _LIBRARIES.append(library)
    for qualified in sorted(on_cuda | on_cpu):
        full_name = qualified.removeprefix("aten::")
        name, _, overload = full_name.partition(".")
        kernel: Any = torch.library.fallthrough_kernel
        if qualified in on_cuda and name in policies:
            kernel = _kernel(getattr(getattr(torch.ops.aten, name), overload or "default"), policies[name])
        library.impl(full_name, kernel, "AutocastCPU")  # type: ignore[no-untyped-call]


def _kernel(operator: Any, policy: str) -> Callable[..., Any]:
    def run(*arguments: Any, **keywords: Any) -> Any:
        if policy == "bans":
            raise RuntimeError("torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.")
        given = [*arguments, *keywords.values()]
        dtype = torch.get_autocast_dtype("cpu") if policy == "lowers" else torch.float32
        is_told = policy == "lifts_unless_told" and any(isinstance(each, torch.dtype) for each in given)
        is_uniform = policy == "widens" and len({each.dtype for each in given if _is_eligible(each)}) < 2
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)):
            if is_told or is_uniform:
                return operator(*arguments, **keywords)
            return operator(*_cast(arguments, dtype), **{name: _cast(each, dtype) for name, each in keywords.items()})

    return run


def _is_eligible(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(each, dtype) for each in value]
    return value.to(dtype) if _is_eligible(value) else value


def agrees_with_cuda(compute: Callable[[torch.Tensor], torch.Tensor]) -> bool:
    """Whether the function gives the same dtype here as under autocast on a fake CUDA tensor."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    with torch.autocast("cpu", torch.float16):
        here = compute(torch.full((4, 4), 0.5, dtype=torch.float16)).dtype
    with FakeTensorMode():
        x = torch.empty(4, 4, dtype=torch.float16, device="cuda")
        torch.set_autocast_enabled("cuda", True)  # `autocast("cuda")` turns itself off without a GPU.
        try:
            return compute(x).dtype == here
        finally:
            torch.set_autocast_enabled("cuda", False)
