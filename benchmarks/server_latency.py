"""How long the language server takes from an edit to its diagnostics."""

from __future__ import annotations

import json
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import libcst

from torchlint.server.session import SECONDS_TO_WAIT


def edit_one_place(text: str, version: int) -> str:
    """A new comment in the first method after the middle of the text."""
    at = text.index("\n    def ", len(text) // 2)
    return f"{text[:at]}\n    # {version}{text[at:]}"


def edit_everywhere(text: str, version: int) -> str:
    """A new comment before each top-level definition and at the end, which leaves nothing to reuse."""
    return text.replace("\n\n\n", f"\n# {version}\n\n") + f"# {version}\n"


def seconds_after_an_edit(path: Path, edit: Callable[[str, int], str], edits: int) -> tuple[float, float]:
    """The least wall time until the first diagnostics, and that of a parse between the edits.

    Each edit comes once the project has been linked, so the file is checked in its last context.
    """
    text, uri = path.read_text(encoding="utf-8"), path.as_uri()
    command = [sys.executable, "-m", "torchlint", "server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=path.parent) as server:
        assert server.stdin and server.stdout
        _send(server.stdin, "initialize", {"processId": None, "rootUri": None, "capabilities": {}}, id=1)
        _receive(server.stdout)
        _send(server.stdin, "initialized", {})
        document = {"uri": uri, "languageId": "python", "version": 0, "text": text}
        _send(server.stdin, "textDocument/didOpen", {"textDocument": document})
        _await_project(server.stdin, server.stdout, uri)
        times, parses = [], []
        for version in range(1, edits + 1):
            change = {
                "textDocument": {"uri": uri, "version": version},
                "contentChanges": [{"text": edit(text, version)}],
            }
            start = time.perf_counter()
            _send(server.stdin, "textDocument/didChange", change)
            _await_diagnostics(server.stdout)
            times.append(time.perf_counter() - start)
            _await_project(server.stdin, server.stdout, uri)
            time.sleep(1)  # As after a pause in typing.
            parses += timeit.repeat(lambda: libcst.parse_module(text), number=1, repeat=2)
        _send(server.stdin, "shutdown", None, id=2)
        _receive(server.stdout)
        _send(server.stdin, "exit", None)
    return min(times), min(parses)


def _send(stream: IO[bytes], method: str, params: object, **fields: int) -> None:
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    stream.flush()


def _receive(stream: IO[bytes]) -> Any:
    headers = dict(line.lower().split(b":", 1) for line in iter(lambda: stream.readline().strip(), b""))
    return json.loads(stream.read(int(headers[b"content-length"])))


def _await_project(requests: IO[bytes], answers: IO[bytes], uri: str) -> None:
    """A request for fixes is answered once the project has been linked, unless it runs out of time."""
    place = {"line": 0, "character": 0}
    params = {"textDocument": {"uri": uri}, "range": {"start": place, "end": place}, "context": {"diagnostics": []}}
    while True:
        start = time.perf_counter()
        _send(requests, "textDocument/codeAction", params, id=3)
        while _receive(answers).get("id") != 3:
            pass
        if time.perf_counter() - start < SECONDS_TO_WAIT:
            return


def _await_diagnostics(stream: IO[bytes]) -> None:
    while _receive(stream).get("method") != "textDocument/publishDiagnostics":
        pass
