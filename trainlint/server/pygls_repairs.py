"""Two faults of pygls 3.0 that an editor would feel."""

import io

from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage
from pygls.workspace import TextDocument


def lines_of(source: str) -> list[str]:
    """With their ends. Only CR and LF end a line, in the protocol as in Python."""
    return io.StringIO(source, newline="").readlines()


def repair_line_splitting() -> None:
    """pygls also splits at form feeds and U+2028, and so puts every edit below one in the wrong line."""
    TextDocument.lines = property(lambda document: lines_of(document.source))  # type: ignore[assignment, method-assign]


class ForgetfulProtocol(LanguageServerProtocol):
    """pygls keeps a future for every notification, so for every keystroke, for ever."""

    def handle_message(self, message: RPCMessage) -> None:
        super().handle_message(message)
        self._request_futures = {key: future for key, future in self._request_futures.items() if not future.done()}
