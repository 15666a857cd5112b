"""Checks files in their project: each alone, which gives its summary, and again if the others tell it something."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchlint.driver.cache import Cache, digest
from torchlint.driver.checker import Checker, Results, settles
from torchlint.driver.jobs import Job, Outcome, describe
from torchlint.driver.members import Member, Members
from torchlint.driver.workers import Death
from torchlint.files.code import Code, Unreadable
from torchlint.files.discovery import TooLarge
from torchlint.files.git import repository_root
from torchlint.knowledge.captures import SHOWN_BY
from torchlint.knowledge.names import is_in_suite
from torchlint.project.context import ALONE, Context
from torchlint.project.modules import Modules
from torchlint.settings import Resolver
from torchlint.syntax.stack import on_large_stack

# About 40 MB. Answers that are forgotten are worked out again.
_MOST_ANSWERS = 120_000


class Project:
    """It can be kept for later checks, which then work only on the files that have changed."""

    def __init__(self, root: Path, cache: Cache | None = None) -> None:
        self._root, self._files = root, Members(root, cache)
        self._members: dict[str, Member] = {}
        self._modules = Modules({})
        self._alone: dict[str, Outcome | Death] = {}
        self.problem = ""
        """Why the last check read its files alone."""

    def check(
        self,
        jobs: Sequence[Job],
        resolver: Resolver,
        checker: Checker,
        unsaved: Mapping[Path, Code],
        on_read: Callable[[], None] = lambda: None,
    ) -> Results:
        """`on_read` is called once for each job, when most of its work is done."""
        self._refresh(resolver, unsaved)
        jobs = [replace(job, settings=self._files.configured(job.settings, job.filename)) for job in jobs]
        named = {self._files.name(Path(job.filename)): job for job in jobs}
        digests = [(name, member.digest) for name, member in self._members.items()]
        whole = digest(ascii((digests, self._modules.is_whole)).encode(), self._files.configs_digest)
        for name, job in list(named.items()):
            if (outcome := checker.cached(job, whole)) is not None:
                del named[name]
                on_read()
                yield job, outcome
        unread = {name: replace(job, may_return=True) for name, job in named.items() if name not in self._alone}
        for _ in self._read_alone(unread, checker):
            on_read()
        if not named:
            return
        others = (name for name in self._members if name not in self._alone and self._tells_others(name))
        list(self._read_alone({name: other for name in others if (other := self._job(name))}, checker))
        for job, result in self._in_context(named, checker):
            checker.remember(job, result, whole)
            yield job, result

    def _refresh(self, resolver: Resolver, unsaved: Mapping[Path, Code]) -> None:
        before, self.problem = self._members, ""
        try:
            self._members = now = self._files.now(resolver, unsaved)
        except TooLarge as error:
            self._members, now, self.problem = {}, {}, f"{self._root} holds {error}, so its files are read one by one."
        same = {name for name, member in now.items() if name in before and before[name].digest == member.digest}
        self._alone = {name: result for name, result in self._alone.items() if name in same}
        outlines = {name: member.outline for name, member in now.items()}
        # The code around a project that lies inside a repository may use it too.
        is_whole = self._files.is_whole and not self.problem and repository_root(self._root) in (None, self._root)
        if (outlines, is_whole) != (self._modules.outlines, self._modules.is_whole):
            self._modules = Modules(outlines, self._root.name, is_whole)

    def _read_alone(self, jobs: Mapping[str, Job], checker: Checker) -> Iterator[None]:
        names = {job.filename: name for name, job in jobs.items()}
        # Large files go first, so that none is left for one worker while the others idle.
        ordered = sorted(jobs.values(), key=lambda job: job.code.size, reverse=True)
        for job, result in checker.run(replace(job, fix=False, summarises=True) for job in ordered):
            self._alone[names[job.filename]] = result
            yield

    def _in_context(self, named: Mapping[str, Job], checker: Checker) -> Results:
        contexts, again = on_large_stack(lambda: self._contexts(named)), []
        for name, job in named.items():
            alone, context = self._alone[name], contexts.get(name, ALONE)
            if isinstance(context, Exception):
                yield job, Outcome([], fault=f"the project analysis raised {describe(context)}")
            elif isinstance(alone, Death) or alone.fault or (context is ALONE and settles(alone, job)):
                yield job, alone if isinstance(alone, Death) else Outcome(alone.findings, fault=alone.fault)
            else:
                again.append(replace(job, context=context))
        yield from checker.run(again)

    def _contexts(self, named: Mapping[str, Job]) -> dict[str, Context | Exception]:
        from torchlint.project.config_calls import summary_of_config
        from torchlint.project.linker import Linker
        from torchlint.project.linking import context_for

        read = {name: alone for name, alone in sorted(self._alone.items()) if isinstance(alone, Outcome)}
        summaries = {name: alone.summary for name, alone in read.items() if alone.summary}
        summaries |= {name: summary_of_config(config) for name, config in self._files.configs.items() if config.targets}
        linker = Linker(self._modules, summaries, outsiders=named.keys() - self._members.keys())
        contexts: dict[str, Context | Exception] = {}
        for name in sorted(named.keys() & summaries.keys()):
            if len(linker.answers.settled) > _MOST_ANSWERS:
                linker.forget()
            # Once a file is fixed, its rules may ask what they have not asked yet.
            asked = read[name].asked if settles(read[name], named[name]) else None
            try:
                contexts[name] = context_for(linker, name, asked, str(self._root))
            except Exception as error:
                contexts[name] = error
                linker.forget()
        linker.forget()
        return contexts

    def _tells_others(self, name: str) -> bool:
        """A test tells them only what it scripts, traces or compiles."""
        switches = self._members[name].outline.switches
        return not is_in_suite(name) or any(switch.name in switches for switch in SHOWN_BY)

    def _job(self, name: str) -> Job | None:
        member = self._members[name]
        with suppress(Unreadable):
            return Job(str(member.path), self._files.code(member.path), member.settings, summarises=True)
        return None
