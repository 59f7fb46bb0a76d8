"""A table of storages that does not keep them alive."""

from __future__ import annotations

from typing import Generic, TypeVar
from weakref import ref

import torch

Item = TypeVar("Item")


class ByStorage(Generic[Item]):
    """WeakKeyDictionary forgets a key in Python code. A signal handler that runs there loses its exception."""

    def __init__(self) -> None:
        self._items: dict[ref[torch.UntypedStorage], Item] = {}

    def get(self, storage: torch.UntypedStorage) -> Item | None:
        return self._items.get(ref(storage))

    def __setitem__(self, storage: torch.UntypedStorage, item: Item) -> None:
        self._items[ref(storage, self._items.pop)] = item

    def discard(self, storage: torch.UntypedStorage) -> None:
        self._items.pop(ref(storage), None)
