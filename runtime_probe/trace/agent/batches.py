"""Digests of what loaders give and what the model is fed, to find workers and ranks that repeat each other."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .gauges import joint_digest, tensors_in
from .messages import COMPARED_PASSES, Feed, Loader, Stack

ROUNDS = 2


@dataclass
class Epoch:
    order: int = 0
    """A digest of the indices that the sampler has given."""
    batches: list[int | None] = field(default_factory=list)


class Loaders:
    def __init__(self) -> None:
        self.repeating: dict[str, Loader] = {}
        self.has_compared = False
        self._epochs: WeakKeyDictionary[Any, Epoch] = WeakKeyDictionary()

    def epoch(self, iterator: Any) -> Epoch:
        return self._epochs.setdefault(iterator, Epoch())

    def see_indices(self, iterator: Any, indices: Any) -> None:
        epoch = self.epoch(iterator)
        plain = [each for each in (indices if isinstance(indices, list) else [indices]) if hasattr(each, "__index__")]
        epoch.order = zlib.crc32(repr(plain).encode(), epoch.order)

    def see_batch(self, iterator: Any, batch: Any, stack: Stack, step: int) -> None:
        """Workers take turns, so copies of one stream give each batch once for every worker."""
        workers, batches = iterator._num_workers, self.epoch(iterator).batches
        if workers < 2 or len(batches) >= ROUNDS * workers:
            return
        batches.append(joint_digest(tensors_in(batch)))
        if len(batches) < ROUNDS * workers:
            return
        self.has_compared = True
        rounds = [set(batches[start : start + workers]) for start in range(0, len(batches), workers)]
        if all(len(each) == 1 for each in rounds) and len(set(batches)) == ROUNDS:  # Constant data is no copy.
            dataset = iterator._dataset
            loader: Loader = {
                "stack": stack,
                "step": step,
                "workers": workers,
                "iterable": isinstance(dataset, torch.utils.data.IterableDataset),
                "dataset_file": getattr(sys.modules.get(type(dataset).__module__), "__file__", None),
            }
            self.repeating.setdefault(repr(stack), loader)


class ModelInputs:
    """Taken at the model, since a launcher may shard what the loader gave, and a script may have no loader."""

    def __init__(self) -> None:
        self.feed: Feed = {"stack": [], "weights": None, "inputs": []}
        self._call: int | None = None
        self._digest: int | None = None
        self._is_sharded = False

    def is_new(self, call: FrameType | None) -> bool:
        """The frame is not kept, as it holds the model."""
        is_new, self._call = call is not None and id(call) != self._call, id(call)
        return is_new

    def see_call(self, model: torch.nn.Module, given: Any, stack: Stack) -> None:
        if len(self.feed["inputs"]) >= COMPARED_PASSES:
            return
        self._is_sharded = self._is_sharded or _is_sharded_over_all_ranks(model)
        digest = joint_digest(tensors_in(given))
        if digest is not None:
            self._digest = hash((self._digest or 0, digest))
            self.feed["stack"] = self.feed["stack"] or stack

    def end_pass(self, weights: Iterator[torch.Tensor]) -> None:
        if self._digest is not None:
            if not self.feed["inputs"]:
                self.feed["weights"] = 0 if self._is_sharded else joint_digest(weights)
            self.feed["inputs"].append(self._digest)
        self._call = self._digest = None


def _is_sharded_over_all_ranks(model: torch.nn.Module) -> bool:
    """Under FSDP alone, every rank computes with the same whole weights."""
    if not hasattr(model, "_get_fsdp_state"):
        return False
    group = getattr(model._get_fsdp_state(), "_fsdp_param_group", None)  # type: ignore[operator]
    mesh = getattr(getattr(group, "mesh_info", None), "mesh", None)
    return mesh is not None and bool(mesh.size() == torch.distributed.get_world_size())
