"""What differs on Windows, with stand-ins for its paths and for the way in which it finds a program."""

import ntpath
import os
import subprocess
from types import SimpleNamespace

import pytest
from confirm_command import write

from torchlint.confirm import process, remedies
from torchlint.confirm.child import recorder
from torchlint.confirm.child.protocol import LibraryFrame, TracedWait
from torchlint.confirm.frames import short_name


@pytest.mark.skipif(os.name != "posix", reason="its programs are shell scripts")
def test_a_bare_python_is_the_one_on_the_path(tmp_path, monkeypatch):
    for folder, status in (("base", 1), ("venv", 2)):
        write(tmp_path / folder / "python", f"#!/bin/sh\nexit {status}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "venv"))
    start = subprocess.Popen

    def create_process(command, **options):
        """It looks in the folder of the running executable before it looks on the path."""
        return start([tmp_path / "base" / command[0], *command[1:]], **options)

    monkeypatch.setattr(subprocess, "Popen", create_process)
    with process.started(["python"], os.environ) as child:
        assert child.wait() == 2


@pytest.mark.parametrize(
    ("filename", "name"),
    [
        (r"C:\app\.venv\Lib\site-packages\transformers\trainer.py", "transformers/trainer.py"),
        (r"c:\app\.venv\LIB\Site-Packages\wandb\lib\run.py", "wandb/lib/run.py"),
        (r"C:\Program Files\Python311\Lib\logging\__init__.py", "logging/__init__.py"),
        (r"\\server\conda\envs\ml\lib\contextlib.py", "contextlib.py"),
        (r"D:\lib\pytorch\torch\optim\adam.py", "torch/optim/adam.py"),
        ("/usr/lib64/python3.13/copy.py", "copy.py"),
        ("/home/me/lib/copy.py", "/home/me/lib/copy.py"),
    ],
)
def test_a_frame_is_named_from_its_package_down(filename, name):
    assert short_name(LibraryFrame(filename, 1, "f")) == name


def test_a_sync_in_a_library_gets_the_same_remedy():
    def wait(library, separator):
        names = "site-packages/torch/_tensor.py", "contextlib.py", "logging/__init__.py"
        frames = (LibraryFrame(f"{library}/{name}".replace("/", separator), 1, "f") for name in names)
        return TracedWait(None, "read", "__repr__", tuple(frames))

    windows, linux = wait("C:/Python311/Lib", "\\"), wait("/usr/lib/python3.11", "/")
    assert remedies.library_remedy(windows) == remedies.library_remedy(linux)
    assert remedies.library_remedy(windows).removes and remedies.library_frame(windows) == windows.via[-1]


@pytest.mark.parametrize(
    ("root", "filename", "expected"),
    [
        (r"C:\App", r"c:\app\train.py", True),
        (r"C:\App", "C:/App/models/net.py", True),
        (r"C:\App", r"C:\Apples\train.py", False),
        (r"C:\App", r"C:\App\other\Lib\Site-Packages\torch\functional.py", False),
        (r"C:\App", r"C:\App\ENV\lib\contextlib.py", False),
        (r"C:\App", r"C:\App\env\Scripts\pytest.exe\__main__.py", False),
        (r"C:\App\env\Lib\site-packages\timm", r"C:\App\env\Lib\site-packages\timm\layers.py", True),
    ],
)
def test_which_files_are_the_projects(monkeypatch, root, filename, expected):
    paths = SimpleNamespace(normcase=ntpath.normcase, dirname=ntpath.dirname, realpath=ntpath.normpath)
    monkeypatch.setattr(recorder, "os", SimpleNamespace(path=paths, sep="\\", __file__=r"C:\App\env\Lib\os.py"))
    monkeypatch.setattr(recorder, "sys", SimpleNamespace(executable=r"C:\App\env\python.exe"))
    assert recorder.ProjectFiles([root])[filename] is expected
