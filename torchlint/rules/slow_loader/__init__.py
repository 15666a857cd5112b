"""TL305: loading that keeps the device waiting."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, INCONCLUSIVE, REFUTED, Criterion, Evidence, Ruling
from torchlint.findings import Severity
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.slow_loader import loaders
from torchlint.semantic.effects.copies.guards import can_be_non_blocking
from torchlint.semantic.effects.trainers import trainer_options
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.steps import loader_use
from torchlint.semantic.model.calls import Call
from torchlint.semantic.model.values import Role
from torchlint.semantic.summary.steps import counts_epochs
from torchlint.syntax.nodes import last_name
from torchlint.wording import plural

_PAGEABLE = "This loader's batches go to a device from pageable memory, so no upload overlaps with work"
_RESTARTS = "This loader starts its workers again for every epoch"
_TRAINER_OPTIONS = (
    ("dataloader_pin_memory", False, Severity.WARNING, _PAGEABLE, "Leave it out, so that batches are pinned"),
    ("dataloader_num_workers", 0, Severity.INFO, "Batches are loaded while the device waits", "Give it some workers"),
    ("dataloader_persistent_workers", False, Severity.INFO, _RESTARTS, "Make it True, if there are workers"),
    ("reload_dataloaders_every_n_epochs", 1, Severity.INFO, _RESTARTS, "Leave it out, unless the data changes"),
)


class SlowLoader(Rule):
    calls = frozenset({"DataLoader", "to", "cuda"})

    def visit_Module(self, node: cst.Module) -> None:
        for keyword, slow, severity, summary, advice in _TRAINER_OPTIONS:
            for trainer, given in trainer_options(self.facts, keyword):
                if "persistent" in keyword and all(
                    last_name(part.keyword) != "dataloader_num_workers" for part in trainer.args
                ):
                    continue
                if self.facts.value(given).const == slow and heat(self.facts, given).level is not Level.NEVER:
                    self.report(given, severity, summary, advice)

    def check_call(self, call: Call) -> None:
        if call.name != "DataLoader":
            self._check_move(call)
        elif call.qualified.startswith("torch.") and heat(self.facts, call.node).level is not Level.NEVER:
            self._check_loader(call)

    def _check_move(self, call: Call) -> None:
        facts = self.facts
        asked = facts.conversion(call.node)
        if (
            facts.value(call.receiver).role is Role.PINNED
            and asked
            and is_upload(facts, call)
            and not asked.non_blocking
        ):
            hot = heat(facts, call.node)
            if hot.is_hot and can_be_non_blocking(facts, call):
                summary = "This batch is pinned, but moving it makes Python wait for the device"
                self.report(call.node, _severity(is_in_training(facts, hot)), summary, "Pass `non_blocking=True`", hot)

    def _check_loader(self, call: Call) -> None:
        facts = self.facts
        options = loaders.options(facts, call)
        if options is None or loaders.is_in_memory(facts, options.get("dataset")):
            return
        workers, pins = options.get("num_workers"), options.get("pin_memory")
        has_workers = workers is not None and facts.value(workers).const != 0
        feeds_device, every_epoch, is_looped_over, trains = loader_use(facts, call)
        if (
            not has_workers
            and loaders.decodes(facts, options.get("dataset"))
            and (feeds_device or self._names_device())
            and (is_looped_over or not loaders.gives_one_batch(facts, call))
        ):
            summary = "This loader reads and decodes each batch in the main process, while the device waits"
            self.report(
                call.node,
                Severity.WARNING,
                summary,
                "Set `num_workers` and `pin_memory=True`, and move with `non_blocking=True`",
            )
        elif feeds_device and (pins is None or facts.value(pins).const is False):
            self.report(
                call.node, _severity(trains), _PAGEABLE, "Pass `pin_memory=True`, and move with `non_blocking=True`"
            )
        elif workers and has_workers and "persistent_workers" not in options and every_epoch:
            node = call.node if facts.tree.contains(call.node, workers) else workers
            if call.site.loop is None:
                self.report(node, Severity.INFO, _RESTARTS, "Pass `persistent_workers=True`")
            elif counts_epochs(call.site.loop):
                self.report(node, Severity.INFO, _RESTARTS, "Build it before the loop, with `persistent_workers=True`")

    def _names_device(self) -> bool:
        return "cuda" in self.facts.code


def _severity(trains: bool) -> Severity:
    """Inference mostly reads each result, so an upload has nothing to overlap with."""
    return Severity.WARNING if trains else Severity.INFO


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive + evidence.around
    batches = f"of {counts.batches:,} batches were"
    faults = {
        f"{counts.inline_batches:,} {batches} loaded in the main process": counts.inline_batches,
        f"{counts.unpinned_batches:,} {batches} not pinned": counts.unpinned_batches,
        f"the workers were restarted {plural(counts.worker_restarts, 'time')}": counts.worker_restarts,
        f"{plural(counts.blocking_pinned_uploads, 'upload')} of pinned memory blocked": counts.blocking_pinned_uploads,
    }
    if (counts.batches or counts.uploads) and not evidence.everywhere.uploads:
        return Ruling(REFUTED, "nothing was uploaded to the device", counts)
    if any(faults.values()):
        return Ruling(CONFIRMED, " and ".join(fault for fault, count in faults.items() if count), counts)
    if counts.batches:
        return Ruling(REFUTED, "its batches came pinned, from workers that were started once", counts)
    if counts.uploads or counts.noop_casts or counts.host_reads:
        return Ruling(REFUTED, "no upload of pinned memory blocked", counts)
    return Ruling(INCONCLUSIVE, "no batch was drawn from it", counts)


CRITERION = Criterion(_judge, (Probe.LOADERS,), needs="how the loader is used", removes=(Cause.UPLOAD,))
