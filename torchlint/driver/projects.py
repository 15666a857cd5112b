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
from torchlint.knowledge.names import FRAMEWORKS
from torchlint.project.context import ALONE, Context
from torchlint.project.modules import Modules
from torchlint.project.summary import Summary
from torchlint.settings import Resolver
from torchlint.syntax.stack import on_large_stack

_NO_SUMMARY = Summary()
_MOST_ROUNDS = 24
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
        if not self._needs_linking(named):
            for job, result in checker.run(jobs):
                on_read()
                yield job, result
            return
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
        for job, result in self._in_context(named, checker) if named else ():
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

    def _needs_linking(self, named: Mapping[str, Job]) -> bool:
        imports = (dotted for member in self._members.values() for dotted, _ in member.outline.imports)
        has_others = len(self._members.keys() | named.keys()) > 1
        uses_framework = any(dotted.partition(".")[0] in FRAMEWORKS for dotted in imports)
        return not self._modules.is_whole or (has_others and uses_framework)

    def _read_alone(self, jobs: Mapping[str, Job], checker: Checker) -> Iterator[None]:
        names = {job.filename: name for name, job in jobs.items()}
        # Large files go first, so that none is left for one worker while the others idle.
        ordered = sorted(jobs.values(), key=lambda job: job.code.size, reverse=True)
        for job, result in checker.run(replace(job, fix=False, summarises=True) for job in ordered):
            self._alone[names[job.filename]] = result
            yield

    def _in_context(self, named: Mapping[str, Job], checker: Checker) -> Results:
        contexts, again = self._contexts(named, checker), []
        for name, job in named.items():
            alone, context = self._alone[name], contexts.get(name, ALONE)
            if isinstance(context, Exception):
                yield job, Outcome([], fault=f"the project analysis raised {describe(context)}")
            elif isinstance(alone, Death) or alone.fault or (context is ALONE and settles(alone, job)):
                yield job, alone if isinstance(alone, Death) else Outcome(alone.findings, fault=alone.fault)
            else:
                again.append(replace(job, context=context))
        yield from checker.run(again)

    def _contexts(self, named: Mapping[str, Job], checker: Checker) -> dict[str, Context | Exception]:
        """Links until no summary was missed. Only that last round counts, so it is as if all had been there."""
        from torchlint.project.linker import Linker
        from torchlint.project.linking import context_for

        missed: dict[str, Job] = {}

        def summary(name: str) -> Summary:
            if name not in self._alone and name not in missed:
                job = self._job(name)
                if (cached := Outcome([]) if job is None else checker.cached(job)) is not None:
                    self._alone[name] = cached
                elif job is not None:
                    missed[name] = job
            result = self._alone.get(name)
            return (result.summary if isinstance(result, Outcome) else None) or _NO_SUMMARY

        def link() -> dict[str, Context | Exception]:
            linker, contexts = Linker(self._modules, summary), dict[str, Context | Exception]()
            for name in sorted(named):
                if len(linker.answers.settled) > _MOST_ANSWERS:
                    linker = Linker(self._modules, summary)
                if isinstance(alone := self._alone[name], Outcome) and alone.summary:
                    # Once a file is fixed, its rules may ask what they have not asked yet.
                    asked = alone.asked if settles(alone, named[name]) else None
                    try:
                        contexts[name] = context_for(linker, name, asked, str(self._root))
                    except Exception as error:
                        contexts[name], linker = error, Linker(self._modules, summary)
            return contexts

        rounds = 0
        while True:
            contexts = on_large_stack(link)
            if not missed:
                return contexts
            if (rounds := rounds + 1) == _MOST_ROUNDS:  # A long chain gives away one file a round.
                list(map(summary, self._members))
            list(self._read_alone(missed, checker))
            missed.clear()

    def _job(self, name: str) -> Job | None:
        member = self._members[name]
        with suppress(Unreadable):
            return Job(str(member.path), self._files.code(member.path), member.settings, summarises=True)
        return None
