"""Lints a project that is written as one text, in this process, for the tests that try hundreds."""

import re
import tempfile
import textwrap
from pathlib import Path

from torchlint.driver.checker import Checker
from torchlint.driver.jobs import Job, perform
from torchlint.driver.projects import Project
from torchlint.files.documents import decode_document
from torchlint.settings.flags import resolver_for


def files_in(text):
    """A line `#: name` starts a file."""
    _, *parts = re.split(r"^#: (\S+)\n", textwrap.dedent(text), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def lint_project(files, named=None, **flags):
    """The findings of each named file, or of all."""
    with tempfile.TemporaryDirectory() as folder:
        root, resolver = Path(folder), resolver_for(flags, (), isolated=True)
        for name, text in {"pyproject.toml": "", **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        paths = [root / name for name in named or files]
        jobs = [Job(str(p), decode_document(p, p.read_bytes()).code, resolver.for_file(p)) for p in paths]
        checker = Checker(lambda jobs: ((job, perform(job)) for job in jobs))
        outcomes = {job.filename: outcome for job, outcome in Project(root).check(jobs, resolver, checker, {})}
        assert not any(outcome.fault for outcome in outcomes.values()), outcomes
        return {
            name: job.reported(job.code, outcomes[job.filename].findings)
            for name, job in zip(named or files, jobs, strict=True)
        }
