"""`trainlint server`."""

import gc
import logging
import sys
from argparse import Namespace

from trainlint.server.features import create_server


def run(arguments: Namespace) -> int:
    logging.getLogger("pygls").setLevel(logging.ERROR)  # It warns of every request that is cancelled too late.
    editor = create_server()
    # Collecting in the middle of a lint doubles its time, so `Editor` collects between lints.
    gc.freeze()
    gc.set_threshold(1_000_000)
    # pygls closes the stream that it is given, and the command line still flushes the real one.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        editor.start_io(stdout=output)
    return 0 if editor.was_shut_down else 1
