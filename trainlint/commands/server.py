"""`trainlint server`."""

import gc
import sys
from argparse import Namespace

from trainlint.server.features import create_server


def run(arguments: Namespace) -> int:
    editor = create_server()
    # A lint allocates a great many objects, and at the default thresholds collecting takes longer than linting.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    # pygls closes the stream that it is given, and the command line still flushes the real one.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        editor.start_io(stdout=output)
    return 0 if editor.was_shut_down else 1
