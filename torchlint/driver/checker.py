"""Gets the outcomes of jobs, from the cache or else from whoever does the work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from torchlint.driver.cache import Cache
from torchlint.driver.jobs import Job, Outcome
from torchlint.driver.workers import Death
from torchlint.fixing.applying.passes import is_fixable

Results = Iterator[tuple[Job, Outcome | Death]]


@dataclass(frozen=True, slots=True)
class Checker:
    work: Callable[[Iterable[Job]], Results]
    cache: Cache | None = None
    uncached: Collection[str] = ()
    """The files for which the cache is neither read nor written."""

    def run(self, jobs: Iterable[Job]) -> Results:
        hits = []

        def misses() -> Iterator[Job]:
            for job in jobs:
                if (outcome := self.cached(job)) is None:
                    yield job
                else:
                    hits.append((job, outcome))

        for job, result in self.work(misses()):
            self.remember(job, result)
            yield job, result
        yield from hits

    def cached(self, job: Job, project: bytes = b"") -> Outcome | None:
        if (cache := self._cache_for(job)) is None:
            return None
        wide = cache.outcome(job.widened(), project) if job.settings.dropped else None
        outcome = (wide and wide.narrowed(job)) or cache.outcome(job, project)
        return outcome if outcome is not None and settles(outcome, job) else None

    def remember(self, job: Job, result: Outcome | Death, project: bytes = b"") -> None:
        if (cache := self._cache_for(job)) and isinstance(result, Outcome):
            cache.remember(job, result, project)

    def _cache_for(self, job: Job) -> Cache | None:
        return None if job.filename in self.uncached else self.cache


def settles(outcome: Outcome, job: Job) -> bool:
    """Whether findings alone will do for the job, since it has nothing to fix."""
    findings = job.reported(job.code, outcome.findings) if job.fix else ()
    return not any(is_fixable(finding, job.unsafe) for finding in findings)
