"""The events about data: targets that are not the next token, and batches that are seen twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from trainlint.api import Related, Span
from trainlint.reporters.text import counted

from .agent.messages import COMPARED_PASSES, Snapshot
from .event import Event, Kind
from .recording import Recording
from .spans import Spans

MISALIGNED: dict[int, tuple[Kind, str]] = {
    0: (
        "unshifted-labels",
        "the targets of this causal model equal its inputs at {}, so it learns to copy; "
        "score logits[..., :-1, :] against labels[..., 1:]",
    ),
    2: (
        "double-shift",
        "the targets of this causal model lie two tokens ahead of its inputs at {}; shift the labels only once: "
        "a transformers model shifts them itself",
    ),
}
SHARD_WORKERS = "split the dataset by torch.utils.data.get_worker_info()"
SEED_WORKERS = "create the dataset's random generator inside each worker, from torch.initial_seed()"


def events(recording: Recording, spans: Spans) -> Iterator[Event]:
    """Ranks run the same code, so the first one speaks for all."""
    found: dict[tuple[Kind, Span], Event] = {}
    for process in recording.processes:
        for event in (*_labels(process, spans), *_workers(process, spans)):
            found.setdefault((event.kind, event.span), event)
    yield from found.values()
    yield from _ranks(recording, spans)


def _labels(process: Snapshot, spans: Spans) -> Iterator[Event]:
    for alignment in process["alignments"]:
        if alignment["peeks"] is not None:
            message = (
                "this attention lets each position see the next token, which is its target, so the model learns to "
                "copy; mask every later position, as is_causal=True does"
            )
            related = (Related(spans.users_own(alignment["stack"]), "the next tokens are the targets here"),)
            span = spans.users_own(alignment["peeks"])
            yield Event("sees-future", span, alignment["step"], process["rank"], message, related)
        elif alignment["ahead"] in MISALIGNED:
            kind, message = MISALIGNED[alignment["ahead"]]
            span, loss = spans.users_own(alignment["stack"]), spans.innermost(alignment["stack"])
            inside = (Related(loss, "the loss is computed here"),) * (loss != span)
            message = message.format(f"{counted(alignment['positions'], 'position')} of a batch")
            yield Event(kind, span, alignment["step"], process["rank"], message, inside)


def _workers(process: Snapshot, spans: Spans) -> Iterator[Event]:
    for loader in process["loaders"]:
        cure = SHARD_WORKERS if loader["iterable"] else SEED_WORKERS
        message = f"the {loader['workers']} workers of this loader give the same batches; {cure}"
        yield Event("duplicate-batches", spans.users_own(loader["stack"]), loader["step"], process["rank"], message)


def _ranks(recording: Recording, spans: Spans) -> Iterator[Event]:
    if groups := ranks_alike(recording):
        names = ", and ranks ".join(f"{', '.join(map(str, ranks[:-1]))} and {ranks[-1]}" for ranks in groups)
        message = (
            f"ranks {names} feed the same batches to the same weights; "
            "give each rank its own share, as DistributedSampler does"
        )
        rank = groups[0][1]
        stack = next(each["feed"]["stack"] for each in recording.trainers.values() if each["rank"] == rank)
        yield Event("duplicate-batches", spans.users_own(stack), 1, rank, message)


def has_compared(recording: Recording) -> bool:
    ranks = {each["rank"] for each in recording.processes if each["feed"]["weights"] is not None}
    return len(ranks) > 1 or any(each["has_compared_workers"] for each in recording.processes)


def ranks_alike(recording: Recording) -> list[list[int]]:
    """Ranks that hold different parts of one model rightly share their batches, so the weights must match too."""
    feeds = [(each["rank"], each["feed"]) for each in recording.processes if each["feed"]["weights"] is not None]
    passes = min((len(feed["inputs"]) for _, feed in feeds), default=0)
    if passes < COMPARED_PASSES and recording.ending.how == "running":
        return []
    alike = defaultdict(set)
    for rank, feed in feeds:
        alike[feed["weights"], tuple(feed["inputs"][:passes])].add(rank)
    return [sorted(ranks) for ranks in alike.values() if len(ranks) > 1]
