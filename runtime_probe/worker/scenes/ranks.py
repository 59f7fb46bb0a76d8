"""Two real ranks on gloo. This process is one, and a fork of it is the other."""

from __future__ import annotations

import os
import signal
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch

from .base import Observation, Scene
from .free import Free
from .loop import Model
from .loss import Loss


class TwoRanks(Scene):
    PATIENCE = timedelta(seconds=5)
    rank = 0

    def on_two_ranks(self, work: Callable[[], Any], own_rank: int) -> Any:
        """They talk over the loopback interface."""
        loopback = "lo" if os.uname().sysname == "Linux" else "lo0"
        os.environ["GLOO_SOCKET_IFNAME"] = loopback
        with tempfile.TemporaryDirectory() as folder:
            child = os.fork()
            self.rank = own_rank if child else 1 - own_rank
            try:
                store = torch.distributed.FileStore(os.path.join(folder, "store"), 2)  # type: ignore[attr-defined]
                torch.distributed.init_process_group("gloo", None, self.PATIENCE, 2, self.rank, store)
                result = work()
                time.sleep(0 if child else self.PATIENCE.seconds)  # The fork must not hang up first.
                return result
            finally:
                if not child:
                    os._exit(0)
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                if torch.distributed.is_initialized():
                    torch.distributed.destroy_process_group()

    def differs(self, number: float) -> bool:
        both = [torch.zeros(1), torch.zeros(1)]
        torch.distributed.all_gather(both, torch.tensor([float(number)]))
        return not both[0].equal(both[1])


class PartedRanks(TwoRanks):
    """Each collective exchanges its kind. Cured, the flagged one is not made. Planted, this rank makes it twice."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.own_rank, self.parted_at = rank, ""

    def collective(self, name: str, is_flagged: bool = False) -> Callable[..., Any]:
        def call(*arguments: Any, **_: Any) -> Any:
            is_own = is_flagged and self.rank == self.own_rank
            for _turn in range(
                {"cured": 0, "planted": 2 if is_own else 1}.get(self.control or "", 1) if is_flagged else 1
            ):
                self.meet(name)
            return Free(name)

        return call

    def meet(self, name: str) -> None:
        if not self.parted_at and self.differs(sum(name.encode())):
            self.parted_at = name or "its end"

    def play(self) -> Observation:
        def work() -> bool:
            self.run()
            self.meet("")
            return bool(self.parted_at) or self.differs(sum(map(bool, self.seen["test"])))

        if not self.on_two_ranks(work, self.own_rank):
            return None, "the test gave the same answer on both ranks"
        if self.parted_at:
            return True, f"of two ranks on gloo, one reached {self.parted_at} and the other did not"
        return False, "two ranks on gloo made the same collective calls"


class Runner:
    """Whichever of its methods or layers is called, the model runs."""

    def __init__(self, run: Callable[[], Loss]) -> None:
        self._run = run

    def __getattr__(self, name: str) -> Runner:
        return self

    def __call__(self, *_: Any, **__: Any) -> Loss:
        return self._run()


class Replica(Model):
    def forward(self, *arguments: Any, **_: Any) -> Any:
        batch = next(iter(arguments), None)
        return torch.nn.Linear.forward(self, batch) if isinstance(batch, torch.Tensor) else Free("output")


class DriftingReplicas(TwoRanks):
    """Each rank has its own data. Cured, the flagged pass calls the wrapper. Planted, it calls the bare model."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Replica(1, 1)
        self.wrapper: Any = None

    def wrap(self, *_: Any, **__: Any) -> Any:
        self.wrapper = self.wrapper or torch.nn.parallel.DistributedDataParallel(self.model)
        return self.wrapper

    def running(self, model: Any) -> Runner:
        model = {"cured": self.wrapper, "planted": self.model}.get(self.control or "", model)

        return Runner(lambda: Loss(model(torch.tensor([1.0 + self.rank])).sum()))

    def play(self) -> Observation:
        def work() -> bool:
            self.run()
            return self.differs(0 if self.model.weight.grad is None else self.model.weight.grad.item())

        differs = self.on_two_ranks(work, 0)
        if self.model.weight.grad is None:
            return None, "no gradient reached the stand-in"
        return differs, f"two ranks on gloo ended with {'different' if differs else 'equal'} gradients"
