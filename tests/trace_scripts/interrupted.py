"""Has a signal handler raise at all moments of a step, as a script does that saves when it is warned."""

import signal

import torch


class Preempted(Exception):
    pass


def warn(*_):
    raised.append(True)
    raise Preempted


signal.signal(signal.SIGALRM, warn)
model = torch.nn.Linear(4, 4)
model(torch.ones(4)).sum().backward()
raised, caught = [], 0
for turn in range(400):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0002 + turn * 0.00001)
        while len(raised) == turn:
            model(torch.randn(4, 4)).tanh().sum().backward()
    except Preempted:
        caught += 1
print(len(raised), "raised,", caught, "caught")
