"""Running the installed command in a scratch project, and the small programs that the tests give it."""

import ctypes
import json
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
SCRIPTS = Path(sysconfig.get_path("scripts"))
COMMAND = str(SCRIPTS / "torchlint")

CLEAN = "import torch\n\nZERO = torch.zeros(3)\n"
# One TL401 at row 6, column 12, with a safe fix.
SMELLY = """\
import torch


def predict(count):
    scores = torch.randn(count, 10)
    return scores.max(dim=1)[1]
"""
FIXED = SMELLY.replace("max(dim=1)[1]", "argmax(dim=1)")
# One TL401 at row 6, whose fix is unsafe because a gradient may flow.
UNSAFE = """\
import torch


class Pool(torch.nn.Module):
    def forward(self, features):
        return features.max(dim=1)[0]
"""
# One TL101 at row 8, with no fix.
HOT = """\
import torch


def train(model, loader):
    for batch in loader:
        loss = model(batch.cuda()).sum()
        loss.backward()
        print(loss.item())
"""
BROKEN = "import torch\n\ndef broken(:\n    pass\n"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits, devices or file names")

_VARIABLES_THAT_CHANGE_OUTPUT = ("NO_COLOR", "FORCE_COLOR", "GITHUB_WORKSPACE", "CI_PROJECT_DIR", "TORCHLINT_CACHE_DIR")


class Project:
    """A folder that is a repository's root, so that no settings or .gitignore above it reach in."""

    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir(parents=True)
        (root / "torchlint.toml").touch()
        self.environment = {k: v for k, v in os.environ.items() if k not in _VARIABLES_THAT_CHANGE_OUTPUT}

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def configure(self, settings):
        return self.write({"torchlint.toml": textwrap.dedent(settings)})

    def text(self, name):
        return (self.root / name).read_bytes().decode()

    def sabotage(self, python):
        """Run this code as each process of the command starts, to set up a fault."""
        folder = self.root.parent / "sabotage"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(textwrap.dedent(python))
        self.environment["PYTHONPATH"] = str(folder)

    def count_links(self, more=""):
        """The result gives how often a graph of several files has been built. `more` is a line to run each time."""
        log = self.root.parent / "links"
        log.write_text("")
        self.sabotage(f"""
            from torchlint.project import linker

            def build_graph(program, build=linker.build_graph):
                if len(program.summaries) > 1:
                    with open({str(log)!r}, "a") as log:
                        log.write("x")
                    {more}
                return build(program)

            linker.build_graph = build_graph
        """)
        return lambda: len(log.read_text())

    def log_analyses(self):
        """The result gives the names of the files that have been analysed since it was last called."""
        log = self.root.parent / "analyses"
        log.write_text("")
        self.sabotage(f"""
            import os
            from torchlint.driver import workers

            def perform(job, perform=workers.perform, **options):
                with open({str(log)!r}, "a") as log:
                    print(os.path.basename(job.filename), file=log)
                return perform(job, **options)

            workers.perform = perform
        """)

        def analysed():
            names = set(log.read_text().split())
            log.write_text("")
            return names

        return analysed

    def run(self, *arguments, cwd=".", stdin=b"", env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.root / cwd,
            input=stdin if isinstance(stdin, bytes) else stdin.encode(),
            env=self.environment | (env or {}),
            **options,
        )
        done.out, done.err = ((stream or b"").decode(errors="replace") for stream in (done.stdout, done.stderr))
        assert "Traceback" not in done.err, done.err
        return done

    def items(self, *arguments, **options):
        """The JSON report, with names from the root."""
        done = self.run("--output-format", "json", *arguments, **options)
        assert done.returncode in (0, 1), done.err
        return [item | {"filename": os.path.relpath(item["filename"], self.root)} for item in json.loads(done.out)]

    def found(self, *arguments, **options):
        """Each finding as `name:row CODE`."""
        return [f"{i['filename']}:{i['location']['row']} {i['code']}" for i in self.items(*arguments, **options)]

    def flagged_files(self, *arguments, **options):
        return sorted({item["filename"] for item in self.items(*arguments, **options)})

    def run_on_terminal(self, *arguments, env=None, columns=0):
        """All that the command shows on a pseudo-terminal."""
        import fcntl
        import pty
        import struct
        import termios

        near, far = pty.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        environment = self.environment | {"TERM": "xterm"} | (env or {})
        with subprocess.Popen([COMMAND, *arguments], cwd=self.root, env=environment, stdout=far, stderr=far):
            os.close(far)
            shown = b""
            with open(near, "rb", buffering=0) as terminal:
                try:
                    while chunk := terminal.read(4096):
                        shown += chunk
                except OSError:  # How Linux says that the other end has closed.
                    pass
        return shown.decode()


def obey_permissions():
    """For `preexec_fn`: make root, too, subject to file permissions."""
    capability_bound_drop, override_permissions, override_reading = 24, 1, 2
    if os.geteuid() == 0:
        for capability in (override_permissions, override_reading):
            ctypes.CDLL(None).prctl(capability_bound_drop, capability, 0, 0, 0)


def notebook(*cells, metadata=None):
    """A notebook as Jupyter saves it. A cell is its code, or a whole cell object."""
    full = [
        {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": cell.splitlines(True)}
        if isinstance(cell, str)
        else cell
        for cell in cells
    ]
    metadata = {"language_info": {"name": "python"}} if metadata is None else metadata
    document = {"cells": full, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
