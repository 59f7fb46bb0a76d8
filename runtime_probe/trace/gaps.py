"""The reasons why a trace does not vouch for a run. Each of them ends it with status 2."""

from __future__ import annotations

from collections.abc import Iterator

from trainlint.reporters.text import counted

from .recording import Recording

LONGEST_COMMAND = 200


def gaps(recording: Recording, from_step: int = 1) -> Iterator[str]:
    for cause in recording.faults:
        yield f"Watching ended early, and the job went on, because {cause}"
    for each in dict.fromkeys(recording.unreached):
        command = each.command if len(each.command) <= LONGEST_COMMAND else f"{each.command[:LONGEST_COMMAND]}..."
        yield f"Not watched: `{command}` loaded torch, but {each.cause}. Whether it trains is not known."
    if uncounted := max((each["uncounted"] for each in recording.processes), default=0):
        yield (
            f"Not stopped by --steps: a process ran to its end after {counted(uncounted, 'gradient')} "
            "in which no step was seen. Updates by hand are not steps beside an optimizer, or if they change only "
            "a model's input."
        )
    if from_step > 1 and recording.trainers and not any(each["passes"] for each in recording.processes):
        yield f"Nothing was watched: the run ended before step {from_step}."
    if recording.faults or recording.unreached or uncounted or recording.trainers:
        return
    if recording.processes:
        yield "No backward pass was seen, and no step: no training was watched."
    else:
        yield (
            "Nothing was seen: no Python process reported. It must import torch, keep PYTHONPATH, "
            "and be started by the command itself, not by a server, a queue or a container engine."
        )
