"""`torchlint server`: the language server."""

from __future__ import annotations

import signal
import sys

import click


@click.command(short_help="Run the language server, for an editor.")
# Some editors add this flag on their own.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def server() -> None:
    """Speak the Language Server Protocol on stdin and stdout. An editor starts this command."""
    from torchlint.server.project_worker import project_worker
    from torchlint.server.worker import file_worker

    # A `KeyboardInterrupt` would wait for the thread that is blocked on stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # First, so that the worker loads the parser while this process loads pygls.
    for_files, for_projects = file_worker(), project_worker()
    try:
        from torchlint.server.handlers import serve

        sys.exit(serve(for_files, for_projects))
    finally:
        for_files.stop()
        for_projects.stop()
