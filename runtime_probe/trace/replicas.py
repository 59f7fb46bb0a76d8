"""The event for ranks that start from equal weights and then part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .agent.messages import Replica
from .event import Event
from .recording import Recording
from .spans import Spans

MIN_STEPS = 2


def events(recording: Recording, spans: Spans) -> Iterator[Event]:
    """Ranks that average their weights from time to time are equal again."""
    for (first_rank, first), *others in _alike_at_the_start(recording):
        digests = dict(first["digests"])
        for rank, other in others:
            is_equal = {step: digest == digests[step] for step, digest in other["digests"] if step in digests}
            apart = [step for step in is_equal if not any(is_equal[later] for later in is_equal if later >= step)]
            has_met_again = any(is_equal[step] and not is_equal.get(step - 1, True) for step in is_equal)
            if len(apart) >= MIN_STEPS and not has_met_again:
                message = (
                    f"ranks {first_rank} and {rank} began with equal weights, and differ after this step; run the "
                    "forward pass through the DistributedDataParallel wrapper, not its .module, and outside no_sync()"
                )
                span = spans.users_own(other["stack"])
                yield Event("replica-drift", span, apart[0], rank, message, details={"ranks": [first_rank, rank]})
                return


def have_been_compared(recording: Recording) -> bool:
    return any(all(len(each["digests"]) >= MIN_STEPS for _, each in group) for group in _alike_at_the_start(recording))


def _alike_at_the_start(recording: Recording) -> list[list[tuple[int, Replica]]]:
    groups: dict[object, dict[int, Replica]] = defaultdict(dict)
    for process in recording.processes:
        for number, replica in enumerate(process["checks"]["replica-drift"].get("replicas", ())):
            groups[number, replica["start"]].setdefault(process["rank"], replica)
    return [list(group.items()) for group in groups.values() if len(group) > 1]
