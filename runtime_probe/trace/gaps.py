"""The reasons why a trace does not vouch for a run. Each of them ends it with status 2."""

from __future__ import annotations

from collections.abc import Iterator

from .recording import Recording

LONGEST_COMMAND = 200


def gaps(recording: Recording) -> Iterator[str]:
    for cause in recording.faults:
        yield f"Watching ended early, and the job went on, because {cause}"
    unreached = dict.fromkeys(each for each in recording.unreached if each.answer != "does not train")
    for each in unreached:
        command = each.command if len(each.command) <= LONGEST_COMMAND else f"{each.command[:LONGEST_COMMAND]}..."
        yield f"Not watched: `{command}` {each.answer}, but {each.cause}."
    if recording.faults or unreached or recording.trainers:
        return
    if recording.processes:
        yield "No backward pass was seen, and no step: no training was watched."
    elif recording.unreached:
        yield f"Nothing was seen: torch was imported, but {recording.unreached[0].cause}."
    else:
        yield (
            "Nothing was seen: no Python process reported. It must import torch, keep PYTHONPATH, "
            "and be started by the command itself, not by a server, a queue or a container engine."
        )
