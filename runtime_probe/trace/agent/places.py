"""Finds the source line and the module behind the operator that is running."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
import threading
from collections import defaultdict
from functools import cache
from itertools import islice
from types import CodeType, FrameType
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch

from .messages import Frame

NEAREST_FRAMES = 3
REMEMBERED_NODES = 2**16
HIDDEN, COMPILED, ENGINE, LIBRARY, PROJECT = range(5)

_TORCH = os.path.dirname(torch.__file__) + os.sep
_MODULE_CALL = torch.nn.Module._call_impl.__code__


class Place(NamedTuple):
    stack: tuple[Frame, ...] = ()
    module: str | None = None
    node: str | None = None
    compiled: bool = False


@cache
def kind_of(path: str) -> int:
    if path.startswith(_TORCH):
        inner = path.removeprefix(_TORCH)
        if inner.startswith(("_inductor", os.path.join("_functorch", "_aot_autograd"))):
            return COMPILED
        return ENGINE if inner == os.path.join("autograd", "graph.py") else HIDDEN
    if path.startswith(os.path.dirname(__file__)) or (path.startswith("<") and path not in ("<string>", "<stdin>")):
        return HIDDEN
    if "site-packages" in path or "dist-packages" in path:
        return LIBRARY
    return HIDDEN if path.startswith(sysconfig.get_path("stdlib")) else PROJECT


def node_count() -> int:
    """The number that this thread's next autograd node will get."""
    count: int = torch.autograd._get_sequence_nr()  # type: ignore[attr-defined]
    return count


class Places:
    """For one thread, and those of autograd that work for it. What belongs to the code is shared."""

    _stacks: ClassVar[dict[tuple[Any, ...], tuple[Frame, ...]]] = {}
    _places: ClassVar[dict[tuple[Any, ...], Place]] = {}
    _names: ClassVar[WeakKeyDictionary[torch.nn.Module, str]] = WeakKeyDictionary()
    roots: ClassVar[WeakSet[torch.nn.Module]] = WeakSet()
    """The modules that were called from outside any other."""
    strays: ClassVar[WeakSet[torch.nn.Module]] = WeakSet()
    """Those that were called by another, of which they are no registered part."""

    def __init__(self) -> None:
        self.backward_call = threading.get_ident(), Place()
        """The thread that called backward, and so made the graph, and where. Each thread numbers its own nodes."""
        self.module_calls: list[FrameType] = []
        """Those under way at the latest place, innermost first. They hold tensors, so whoever asked clears them."""
        self._makers: dict[int, list[Place]] = defaultdict(lambda: [Place()] * REMEMBERED_NODES)
        self._node_counts: dict[int, int] = {}

    def of_operator(self) -> Place:
        """In a backward pass, the place of the forward operator that is being differentiated."""
        node = torch._C._current_autograd_node()
        place = self._here()
        if node is None or (place.stack and torch.is_grad_enabled()):  # Or recomputed for a checkpoint.
            self._claim_new_nodes(place)
            return place if place.stack or place.compiled else self.backward_call[1]  # The engine's callbacks.
        name = node.name()
        # Writing into a view wraps the operator's own node in a later one.
        number = node._sequence_nr() - name.endswith("CopySlices")
        thread, call = self.backward_call
        made = call if name.endswith("AccumulateGrad") else self._makers[thread][number % REMEMBERED_NODES]
        found = Place(place.stack or made.stack or call.stack, made.module, name, place.compiled)
        if torch.is_grad_enabled():  # With `create_graph`, a second derivative will ask where this came from.
            self._claim_new_nodes(found)
        return found

    def _here(self) -> Place:
        """The nearest frames outside torch, and the nearest one of the user's own."""
        frames: list[FrameType] = []
        key: list[Any] = []
        calls = self.module_calls = []
        in_project = False
        frame: FrameType | None = sys._getframe(2)
        while frame:
            code = frame.f_code
            kind = kind_of(code.co_filename)
            if kind == HIDDEN:
                if code is _MODULE_CALL:
                    calls.append(frame)
            elif kind >= LIBRARY:
                if len(frames) < NEAREST_FRAMES or (kind == PROJECT and not in_project):
                    frames.append(frame)
                    key += code.co_filename, code.co_firstlineno, frame.f_lasti
                    in_project = in_project or kind == PROJECT
            elif kind == COMPILED:
                return Place(compiled=True)
            elif kind == ENGINE and code.co_name == "_engine_run_backward":
                break
            frame = frame.f_back
        line, module = tuple(key), self._name(calls) if calls else None
        place = self._places.get((line, module))
        if place is None:
            stack = self._stacks.setdefault(line, tuple(map(_position, frames)))
            place = self._places[line, module] = Place(stack, module)
        return place

    def of_hook(self) -> Place:
        place = self._here()
        self.module_calls = []
        return place

    @classmethod
    def name_of(cls, module: torch.nn.Module) -> str:
        return cls._names.get(module, type(module).__name__)

    @classmethod
    def parameter_names(cls) -> dict[int, str]:
        """By id, for the modules that have run."""
        return {
            id(parameter): name
            for module, path in list(cls._names.items())
            for name, parameter in module.named_parameters(prefix=path, recurse=False)
        }

    def _name(self, calls: list[FrameType]) -> str:
        module = calls[0].f_locals["self"]
        name = self._names.get(module)
        if name is None:
            self.roots.add(root := calls[-1].f_locals["self"])
            self._names.update({each: path for path, each in root.named_modules(prefix=type(root).__name__)})
            self.strays.update([module] * (module not in self._names))
            name = self._names.setdefault(module, type(module).__name__)
        return name

    def _claim_new_nodes(self, place: Place) -> None:
        """Autograd makes an operator's node just before the operator runs."""
        thread, count = threading.get_ident(), node_count()
        makers = self._makers[thread]
        for number in range(max(self._node_counts.get(thread, 0), count - REMEMBERED_NODES), count):
            makers[number % REMEMBERED_NODES] = place
        self._node_counts[thread] = count


def place_of_function(node: Any, reader: Place) -> tuple[str, Place] | None:
    """The name and the `forward` of a custom autograd function, unless it is torch's own."""
    code = getattr(getattr(getattr(node, "_forward_cls", None), "forward", None), "__code__", None)
    if code is None or kind_of(code.co_filename) < LIBRARY:
        return None
    return f"{node._forward_cls.__name__}.forward", Place(_start_of(code), reader.module)


@cache
def _start_of(code: CodeType) -> tuple[Frame, ...]:
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    row = code.co_firstlineno + next((at for at, line in enumerate(lines) if line.lstrip().startswith("def ")), 0)
    return ((os.path.abspath(code.co_filename), row, None, row, None),)


def stack_of(frame: FrameType | None) -> list[Frame]:
    """From this frame outwards: the nearest in a library, and the nearest of the user's own."""
    nearest: dict[int, Frame] = {}
    while frame and PROJECT not in nearest:
        if (kind := kind_of(frame.f_code.co_filename)) >= LIBRARY:
            nearest.setdefault(kind, _position(frame))
        frame = frame.f_back
    return list(nearest.values())


def notebook_cells() -> dict[str, str]:
    cached = {path: entry for path, entry in list(linecache.cache.items()) if "ipykernel_" in os.path.dirname(path)}
    return {path: "".join(entry[2]) for path, entry in cached.items() if len(entry) == 4}


def _position(frame: FrameType) -> Frame:
    code = frame.f_code
    path = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
    if sys.version_info >= (3, 11):
        row, end_row, column, end_column = next(islice(code.co_positions(), frame.f_lasti // 2, None))
        if row and end_row:
            return path, row, column, end_row, end_column
    return path, frame.f_lineno or 1, None, frame.f_lineno or 1, None


def project_files() -> list[str]:
    """The script and the user's modules that it has imported."""
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    paths = {vars(module).get("__file__") for module in modules}
    return [
        os.path.abspath(path)
        for path in paths
        if isinstance(path, str) and path.endswith(".py") and kind_of(path) == PROJECT
    ]
