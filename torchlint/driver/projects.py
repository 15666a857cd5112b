"""Checks files in their project: each alone, which gives its summary, and again if the others tell it something."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.driver.cache import Cache, digest
from torchlint.driver.checker import Checker, Results, settles
from torchlint.driver.jobs import Job, Outcome, describe, shows_no_tensor
from torchlint.driver.loading import collector_paused
from torchlint.driver.members import Member, Members
from torchlint.driver.progress import OnProgress, begin, unheard
from torchlint.driver.workers import Death
from torchlint.files.code import Code, Unreadable
from torchlint.files.discovery import TooLarge
from torchlint.files.git import repository_root
from torchlint.files.packaging import declares_package, newest_torch
from torchlint.knowledge.captures import SHOWN_BY
from torchlint.knowledge.names import is_in_suite
from torchlint.project.context import ALONE, Context
from torchlint.project.modules import Modules, module_of
from torchlint.settings import Resolver
from torchlint.syntax.stack import on_large_stack

if TYPE_CHECKING:
    from torchlint.project.linker import Linker
    from torchlint.project.summary import Summary

_FUNCTION = re.compile(r"\b(?:def|lambda)\b")


class Project:
    """It can be kept for later checks, which then work only on what has changed."""

    def __init__(self, root: Path, cache: Cache | None = None) -> None:
        self._root, self._files = root, Members(root, cache)
        self._members: dict[str, Member] = {}
        self._modules = Modules({})
        self._summaries: dict[str, Summary | None] = {}
        """For each file that has been read. It is None if the file could not be."""
        self._alone: dict[str, Outcome | Death] = {}
        """Only for the files that have been named."""
        self._linker: Linker | None = None
        self._link_fault = ""
        """What went wrong as that linker built its graph."""
        self._contexts: dict[str, Context] = {}
        """Those of the files that the last check named."""
        self._last: dict[str, tuple[Job, Outcome]] = {}
        """Each file's last check in a context, as it would be after its fixes."""
        self.problem = ""
        """Why the last check read its files alone."""

    def check(
        self,
        jobs: Sequence[Job],
        resolver: Resolver,
        checker: Checker,
        unsaved: Mapping[Path, Code],
        on_progress: OnProgress = unheard,
        follows_fixes: bool = False,
    ) -> Results:
        """With `follows_fixes`, only the last check's fixes have changed the files, so its contexts still serve."""
        self._refresh(resolver, unsaved)
        jobs = [replace(job, settings=self._files.configured(job.settings, job.filename)) for job in jobs]
        named = {self._files.name(Path(job.filename)): job for job in jobs}
        digests = [(name, member.digest) for name, member in self._members.items()]
        traits = self._root.name, *self._modules.traits
        whole = digest(ascii((digests, traits)).encode(), self._files.configs_digest)
        cached = {name: outcome for name, job in named.items() if (outcome := checker.cached(job, whole))}
        # The fixes of one file may move rows that another names, which then needs its context.
        if len(cached) == len(named) or not any(job.fix for job in jobs):
            yield from ((named.pop(name), outcome) for name, outcome in cached.items())
        if not named:
            return
        if self._has_nothing_to_tell(named):
            results = checker.run(named.values())
        else:
            self._read(named, resolver, checker, on_progress)
            results = self._in_context(named, checker, on_progress, follows_fixes)
        for job, result in results:
            if not follows_fixes:
                checker.remember(job, result, whole)
            yield job, result

    def _refresh(self, resolver: Resolver, unsaved: Mapping[Path, Code]) -> None:
        before, self.problem = self._members, ""
        try:
            self._members = now = self._files.now(resolver, unsaved)
        except TooLarge as error:
            self._members, now, self.problem = {}, {}, f"{self._root} holds {error}, so its files are read one by one."
        same = {name for name, member in now.items() if name in before and before[name].digest == member.digest}
        self._summaries = {name: summary for name, summary in self._summaries.items() if name in same}
        self._alone = {name: result for name, result in self._alone.items() if name in same}
        outlines = {name: member.outline for name, member in now.items()}
        # The code around a project that lies inside a repository may use it too.
        is_whole = self._files.is_whole and not self.problem and repository_root(self._root) in (None, self._root)
        traits = is_whole, declares_package(self._root), newest_torch(self._root)
        if (outlines, traits) != (self._modules.outlines, self._modules.traits):
            self._modules = Modules(outlines, self._root.name, *traits)

    def _has_nothing_to_tell(self, named: Mapping[str, Job]) -> bool:
        """Whether the files show no sign of a tensor, and no other file could bring them one."""
        if not all(map(shows_no_tensor, named.values())):
            return False
        if all(self._is_closed(name, job) for name, job in named.items()):
            return True
        others = filter(None, (self._job(name) for name in self._members if name not in named))
        return not any(config.targets for config in self._files.configs.values()) and all(map(shows_no_tensor, others))

    def _is_closed(self, name: str, job: Job) -> bool:
        """Whether it has no function to call, imports nothing of the project, and no other file assigns to it."""
        if name not in self._members or _FUNCTION.search(job.code.text()) or module_of(name) in self._modules.patched:
            return False
        return not any(self._modules.locate(dotted, name) for dotted, _ in self._members[name].outline.imports)

    def _read(self, named: Mapping[str, Job], resolver: Resolver, checker: Checker, on_progress: OnProgress) -> None:
        """Checks each file alone that has not been yet. Of those that are not named it keeps only the summary.

        The rules that flags have dropped run too, so that the summaries are the same in every run.
        """
        from torchlint.project.packing import unpack

        own = [replace(job.widened(), may_return=True) for name, job in named.items() if name not in self._alone]
        unread = (name for name in self._members if name not in named and name not in self._summaries)
        others = list(filter(self._tells_others, unread))
        # Large files go first, so that none is left for one worker while the others idle.
        own.sort(key=lambda job: job.code.size, reverse=True)
        others.sort(key=lambda name: self._files.size(self._members[name].path), reverse=True)
        advance = begin("Reading", len(own) + len(others), on_progress)

        def keep(job: Job, result: Outcome | Death) -> None:
            name, summary = self._files.name(Path(job.filename)), b"" if isinstance(result, Death) else result.summary
            self._summaries[name] = unpack(summary) if summary else None
            if name in named:
                self._alone[name] = result if isinstance(result, Death) else replace(result, summary=b"")
            advance()

        def misses() -> Iterator[Job]:
            for given in chain(own, filter(None, map(self._job, others))):
                job = replace(given, fix=False, summarises=True)
                if (outcome := checker.cached(job)) is None:
                    yield job
                else:
                    keep(job, outcome)

        failed = []
        with collector_paused():
            for job, result in checker.work(misses()):
                checker.remember(job, result)
                own_settings = self._files.configured(resolver.for_file(Path(job.filename)), job.filename)
                if own_settings.dropped and (isinstance(result, Death) or result.fault):
                    failed.append(replace(job, settings=own_settings))
                else:
                    keep(job, result)
            # `--ignore` must get past a rule that fails.
            for job, result in checker.work(failed):
                keep(job, result)

    def _in_context(
        self, named: Mapping[str, Job], checker: Checker, on_progress: OnProgress, follows_fixes: bool
    ) -> Results:
        linked = [name for name in sorted(named) if self._summaries[name]]
        if linked and not (follows_fixes and self._carry_contexts_over(linked)):
            faults = on_large_stack(lambda: self._link({name: named[name] for name in linked}, on_progress))
        else:
            faults = {}
        again = []
        for name, job in named.items():
            alone, context = self._alone[name], self._contexts.get(name, ALONE) if self._summaries[name] else ALONE
            job = replace(job, context=context)
            if name in faults:
                yield job, faults[name]
            elif isinstance(alone, Death) or alone.fault:
                yield job, alone if isinstance(alone, Death) else Outcome(alone.findings, fault=alone.fault)
            elif context is ALONE and (own := alone.narrowed(job)) and settles(own, job):
                yield job, Outcome(own.findings, ties=own.ties)
            elif job.filename in self._last and self._last[job.filename][0] == job:
                yield self._last[job.filename]
            else:
                again.append(job)
        advance = begin("Checking", len(again), on_progress)
        for job, result in checker.run(again):
            if isinstance(result, Outcome) and not result.fault:
                code, left = (result.fixed.code, result.fixed.findings) if result.fixed else (job.code, result.findings)
                self._last[job.filename] = replace(job, code=code, fix=False), Outcome(left)
            advance()
            yield job, result

    def _new_linker(self, named: Sequence[str]) -> Linker:
        """It has built no graph yet."""
        from torchlint.project.config_calls import summary_of_config
        from torchlint.project.linker import Linker

        summaries = {name: summary for name in sorted(self._summaries) if (summary := self._summaries[name])}
        summaries |= {name: summary_of_config(config) for name, config in self._files.configs.items() if config.targets}
        return Linker(self._modules, summaries, outsiders=set(named) - self._members.keys())

    def _carry_contexts_over(self, named: Sequence[str]) -> bool:
        """Moves the rows in the last contexts to where fixes have put them. False if that cannot be done."""
        from torchlint.driver.moved_rows import moved_contexts

        if self._linker is None or not self._contexts.keys() >= set(named):
            return False
        moved = moved_contexts(self._contexts, self._linker, self._new_linker(named))
        self._contexts = moved or {}
        return moved is not None

    def _link(self, named: Mapping[str, Job], on_progress: OnProgress) -> dict[str, Outcome]:
        """Works out the contexts of the files, and returns a fault for each that gets none."""
        from torchlint.project.linking import context_for
        from torchlint.project.packing import unpack

        advance = begin("Linking", len(named), on_progress)
        linker, self._contexts, faults = self._linker_with_graph(list(named)), {}, {}
        if self._link_fault:
            return dict.fromkeys(named, Outcome([], fault=self._link_fault, faulty_project=self._root))
        for name, job in named.items():
            # Once a file is fixed, its rules may ask what they have not asked yet.
            alone = self._alone[name]
            asked = unpack(alone.asked) if isinstance(alone, Outcome) and settles(alone, job) else None
            try:
                self._contexts[name] = context_for(linker, name, asked, str(self._root))
            except Exception as error:
                faults[name] = Outcome([], fault=f"the project analysis raised {describe(error)}")
                linker.forget()
            advance()
        linker.forget()
        return faults

    def _linker_with_graph(self, named: Sequence[str]) -> Linker:
        """The last one, if it was given the same. A graph that could not be built is not tried again either."""
        new, old = self._new_linker(named), self._linker
        if old and (old.modules, old.summaries, old.sources) == (new.modules, new.summaries, new.sources):
            return old
        del old  # Two graphs would double the memory.
        self._linker, self._link_fault = new, ""
        try:
            _ = new.graph
        except Exception as error:
            self._link_fault = f"building the project's call graph raised {describe(error)}"
        return new

    def _tells_others(self, name: str) -> bool:
        """A test tells them only what it scripts, traces or compiles."""
        switches = self._members[name].outline.switches
        return not is_in_suite(name) or any(switch.name in switches for switch in SHOWN_BY)

    def _job(self, name: str) -> Job | None:
        member = self._members[name]
        with suppress(Unreadable):
            return Job(str(member.path), self._files.code(member.path), member.settings, summarises=True)
        return None
