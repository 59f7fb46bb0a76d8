"""A listing or a set whose items come in two of the orders that they may come in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .base import Observation, Scene
from .free import Free, World, described


class Orders(Scene):
    """Cured, the items come in one order. Planted, the second run gets other items, which no sorting undoes."""

    is_reversed = False
    is_other = False

    def __init__(self, is_stored: bool) -> None:
        """What is stored can still be sorted in place, so it is read at the end."""
        super().__init__()
        self.is_stored = is_stored

    def listing(self) -> list[Free]:
        numbers = range(5, 10) if self.is_other else range(5)
        return [Free(f"file{number}", 100 + number) for number in numbers][:: -1 if self.is_reversed else 1]

    def set(self, items: Any) -> Any:
        """Python salts the hashes of strings anew in each process, and not those of numbers."""
        is_reversed = self.is_reversed

        class Salted(set[Any]):
            def __iter__(self) -> Iterator[Any]:
                return iter(sorted(super().__iter__(), key=described, reverse=is_reversed))

        found = set(sorted(set(items), key=described)[self.is_other :])
        return found if found and all(type(each) in (int, float) for each in found) else Salted(found)

    def watch(self, name: str, value: Any) -> Any:
        return super().watch(name, list(value) if isinstance(value, Iterator) else value)

    def noted(self, name: str, value: Any) -> Any:
        return value if self.is_stored or isinstance(value, Free) else list(value)

    def play(self) -> Observation:
        seen = []
        for is_second in (False, True):
            self.is_reversed = is_second and self.control != "cured"
            self.is_other = is_second and self.control == "planted"
            World.visits.clear()
            self.seen.clear()
            self.run()
            seen.append(
                [
                    [described(each) for each in items]
                    for items in self.seen.get("items", [])
                    if not isinstance(items, Free)
                ]
            )
        if World.was_cut_short or not seen[0] or len(seen[0][0]) < 2:
            return None, "the items did not all reach the place that depends on their order"
        is_numbers = all(type(each) in (int, float) for each in self.seen["items"][0])
        if seen[0] != seen[1]:
            return True, "another order of the same items gives another result"
        if len(set(seen[0][0])) < 2 and not is_numbers:
            return None, "the items do not tell one from another"
        return False, "the result is the same in either order"
