"""An editor in miniature: speaks plain JSON to a real `trainlint server` over stdio."""

import itertools
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

PATIENCE_SECONDS = 120
PULL = {"textDocument": {"diagnostic": {}}, "workspace": {"diagnostics": {"refreshSupport": True}}}


def span(line, character, end_line=None, end_character=None):
    end = (line, character) if end_line is None else (end_line, end_character)
    return {"start": {"line": line, "character": character}, "end": {"line": end[0], "character": end[1]}}


def places(diagnostics):
    return [(each["code"], each["range"]["start"]["line"]) for each in diagnostics]


def applied(text, edits):
    """The text after an editor has made the edits, counting columns in UTF-16."""
    lines = [line.decode().encode("utf-16-le") for line in text.encode().splitlines(keepends=True)]
    units = b"".join(lines)

    def offset(position):
        return sum(map(len, lines[: position["line"]])) + 2 * position["character"]

    for edit in sorted(edits, key=lambda edit: offset(edit["range"]["start"]), reverse=True):
        start, end = offset(edit["range"]["start"]), offset(edit["range"]["end"])
        units = units[:start] + edit["newText"].encode("utf-16-le") + units[end:]
    return units.decode("utf-16-le")


class Client:
    def __init__(self, capabilities=None, options=None, launcher=("-m", "trainlint", "server")):
        command = [sys.executable, *launcher]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = []
        self._incoming = queue.Queue()
        self._ids = itertools.count(1)
        self._versions = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        reply = self.request("initialize", capabilities=capabilities or {}, initializationOptions=options)
        self.capabilities = reply["capabilities"]
        self.notify("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
            self._reader.join(PATIENCE_SECONDS)

    def _read(self):
        stream = self.process.stdout
        while header := stream.readline():
            while stream.readline().strip():
                pass
            self._incoming.put(json.loads(stream.read(int(header.removeprefix(b"Content-Length:")))))
        self._incoming.put(None)

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _take(self, is_wanted):
        while not (found := next(filter(is_wanted, self.unread), None)):
            message = self._incoming.get(timeout=PATIENCE_SECONDS)
            assert message, "the server has exited"
            if "method" in message and "id" in message:
                self._send(id=message["id"], result=None)
            self.unread.append(message)
        self.unread.remove(found)
        return found

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def ask(self, method, **params):
        """Sends a request without waiting for its answer."""
        number = next(self._ids)
        self._send(id=number, method=method, params=params or None)
        return number

    def request(self, method, **params):
        number = self.ask(method, **params)
        reply = self._take(lambda message: "method" not in message and message["id"] == number)
        assert "error" not in reply, reply["error"]
        return reply["result"]

    def received(self, method):
        """Waits for the server's next message of that kind."""
        return self._take(lambda message: message.get("method") == method).get("params")

    def pending(self, method):
        """Those that have come already."""
        return [message["params"] for message in self.unread if message.get("method") == method]

    def pushed(self, uri):
        """Waits for the next diagnostics for the text as it is now."""

        def is_wanted(message):
            if message.get("method") != "textDocument/publishDiagnostics":
                return False
            return (message["params"]["uri"], message["params"].get("version")) == (uri, self._versions.get(uri))

        return self._take(is_wanted)["params"]["diagnostics"]

    def pull(self, uri):
        return self.request("textDocument/diagnostic", textDocument={"uri": uri})["items"]

    def item(self, uri, text, language="python"):
        self._versions[uri] = 1
        return {"uri": uri, "languageId": language, "version": 1, "text": text}

    def next_version(self, uri):
        self._versions[uri] += 1
        return {"uri": uri, "version": self._versions[uri]}

    def open(self, path, text=None):
        uri = path.as_uri() if isinstance(path, Path) else path
        self.notify("textDocument/didOpen", textDocument=self.item(uri, text or path.read_bytes().decode()))
        return uri

    def edit(self, uri, where, text):
        changes = [{"range": where, "text": text}]
        self.notify("textDocument/didChange", textDocument=self.next_version(uri), contentChanges=changes)

    def save(self, uri):
        self.notify("textDocument/didSave", textDocument={"uri": uri})

    def forget(self, uri):
        del self._versions[uri]

    def close(self, uri):
        self.forget(uri)
        self.notify("textDocument/didClose", textDocument={"uri": uri})

    def changed_on_disk(self, path):
        self.notify("workspace/didChangeWatchedFiles", changes=[{"uri": path.as_uri(), "type": 2}])

    def hover(self, uri, line, character):
        position = {"line": line, "character": character}
        reply = self.request("textDocument/hover", textDocument={"uri": uri}, position=position)
        return reply and reply["contents"]["value"]

    def actions(self, uri, where, **context):
        """By title."""
        context = {"diagnostics": [], **context}
        offered = self.request("textDocument/codeAction", textDocument={"uri": uri}, range=where, context=context)
        return {action["title"]: action for action in offered}

    def execute(self, command):
        self.ask("workspace/executeCommand", command=command["command"], arguments=command["arguments"])

    def quit(self):
        self.request("shutdown")
        self._send(method="exit")
        return self.process.wait(PATIENCE_SECONDS)
