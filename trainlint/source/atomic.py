"""Writes a file so that it is wholly old or wholly new, whatever happens."""

import errno
import os
import stat
from contextlib import suppress


def write(path: str, content: bytes, durable: bool = True) -> None:
    """A link keeps pointing at the file, which keeps its mode and, where that is allowed, its owner."""
    target = os.path.realpath(path)
    before = os.stat(target) if os.path.exists(target) else None
    if before and not (os.access(target, os.W_OK) and stat.S_ISREG(before.st_mode)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    temporary = os.path.join(os.path.dirname(target), f".trainlint-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if before:
                if hasattr(os, "chown"):
                    with suppress(OSError):
                        os.chown(temporary, before.st_uid, before.st_gid)
                os.chmod(temporary, stat.S_IMODE(before.st_mode))
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
