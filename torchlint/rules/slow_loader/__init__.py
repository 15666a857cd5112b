"""TL305: loading that keeps the device waiting."""

from __future__ import annotations

import libcst as cst

from torchlint.evidence.counts import Probe
from torchlint.evidence.criteria import CONFIRMED, INCONCLUSIVE, REFUTED, Criterion, Evidence, Ruling, guarded
from torchlint.findings import Severity
from torchlint.knowledge import names
from torchlint.knowledge.advice import MOVE_FOR_WORKERS, NON_BLOCKING, SET_WORKERS
from torchlint.knowledge.ops import Cause
from torchlint.project.context import Level
from torchlint.rules import Rule
from torchlint.rules.slow_loader import datasets, loaders
from torchlint.rules.slow_loader.datasets import Pipeline
from torchlint.semantic.effects.copies.guards import can_be_non_blocking
from torchlint.semantic.effects.trainers import trainer_options
from torchlint.semantic.effects.transfers import is_upload
from torchlint.semantic.heat.levels import heat, is_in_training
from torchlint.semantic.heat.project import loader_use
from torchlint.semantic.model import conventions
from torchlint.semantic.model.calls import Call
from torchlint.semantic.summary.evidence import counts_epochs
from torchlint.syntax.nodes import last_name
from torchlint.values import Role
from torchlint.wording import plural

_PAGEABLE = "This loader's batches go to the GPU from memory that is not pinned, so no upload overlaps with work"
_RESTARTS = "This loader starts its workers again for every epoch"
_AND_MOVE = ", and move with `non_blocking=True`"
_BY_CONFIGS = ", as its YAML config has it"
_UNLESS_NONE = ". Make that `num_workers > 0`, since a loader with no workers rejects it"
_GUARD = '. Load batches only under `if __name__ == "__main__":`, since workers import the script on Windows and macOS'
_TRAINER_OPTIONS = (
    ("dataloader_pin_memory", False, Severity.WARNING, _PAGEABLE, "Leave it out, so that batches are pinned"),
    ("dataloader_num_workers", 0, Severity.INFO, "Batches are loaded while the GPU waits", "Give it some workers"),
    ("dataloader_persistent_workers", False, Severity.INFO, _RESTARTS, "Make it True, if there are workers"),
    ("reload_dataloaders_every_n_epochs", 1, Severity.INFO, _RESTARTS, "Leave it out, unless the data changes"),
)


class SlowLoader(Rule):
    calls = frozenset({"DataLoader", "to", "cuda"})

    def visit_Module(self, node: cst.Module) -> None:
        facts = self.facts
        for keyword, slow, severity, summary, remedy in _TRAINER_OPTIONS:
            for trainer, given in trainer_options(facts, keyword):
                advice = remedy
                is_slow = facts.value(given).const == slow and heat(facts, given).level is not Level.NEVER
                if is_slow and self._can_change(trainer, keyword):
                    if keyword == "dataloader_num_workers" and datasets.may_run_on_import(facts, trainer):
                        advice += _GUARD
                    self.report(given, severity, summary, advice)

    def _can_change(self, trainer: cst.Call, keyword: str) -> bool:
        """Whether the data that the file gives to its trainers allows another value of the option."""
        facts = self.facts
        arguments = (each for call in facts.tables.calls.values() for each in call.keywords.items())
        pipeline = Pipeline(facts, (value for name, value in arguments if name in names.TRAINER_DATA))
        if keyword == "dataloader_pin_memory":
            return not pipeline.may_use_gpu()
        if keyword == "dataloader_num_workers":
            return not pipeline.may_use_gpu() and pipeline.can_have_workers() and pipeline.can_be_pickled()
        if keyword == "dataloader_persistent_workers":
            has_workers = any(last_name(part.keyword) == "dataloader_num_workers" for part in trainer.args)
            return has_workers and not pipeline.may_change()
        hooks = (scope for scope in facts.tables.definitions.functions.values() if scope.name == "train_dataloader")
        named = (last_name(part) for hook in hooks for part in facts.tree.under(hook.node))
        return not pipeline.may_change() and not any("epoch" in name for name in named)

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
                summary = "This batch is pinned, but moving it syncs"
                self.report(call.node, _severity(is_in_training(facts, hot)), summary, NON_BLOCKING, hot)

    def _check_loader(self, call: Call) -> None:
        facts = self.facts
        options = loaders.options(facts, call)
        if options is None or loaders.is_in_memory(facts, options.get("dataset")):
            return
        pipeline = Pipeline(facts, map(options.get, ("dataset", "collate_fn", "worker_init_fn")))
        if call.site.default_device or pipeline.may_use_gpu():
            return
        workers, pins = options.get("num_workers"), options.get("pin_memory")
        has_workers, should_pin = loaders.has_workers(facts, options), loaders.should_pin(facts, call)
        feeds_device, every_epoch, is_looped_over, trains = loader_use(facts, call)
        if (
            not has_workers
            and loaders.decodes(facts, options.get("dataset"))
            and (feeds_device or self._names_device())
            and (is_looped_over or not loaders.gives_one_batch(facts, call))
            and pipeline.can_have_workers()
        ):
            self._ask_for_workers(call, pipeline, should_pin, _BY_CONFIGS if loaders.is_off(facts, workers) else "")
        elif should_pin:
            advice = "Pass `pin_memory=True`"
            if loaders.can_move_without_waiting(facts):
                advice += _AND_MOVE
            self.report(call.node, _severity(trains), _PAGEABLE + _BY_CONFIGS * loaders.is_off(facts, pins), advice)
        elif workers and has_workers and "persistent_workers" not in options and every_epoch:
            self._ask_to_keep_workers(call, pipeline, workers)

    def _ask_for_workers(self, call: Call, pipeline: Pipeline, should_pin: bool, cause: str) -> None:
        if not pipeline.can_be_pickled():
            advice = MOVE_FOR_WORKERS
        elif should_pin and loaders.can_move_without_waiting(self.facts):
            advice = "Set `num_workers` and `pin_memory=True`"
            advice += _AND_MOVE
        else:
            advice = SET_WORKERS
        summary = "This loader reads and decodes each batch in the main process, while the GPU waits"
        if datasets.may_run_on_import(self.facts, call.node):
            advice += _GUARD
        # The top level of a dataset's own file only tries it out.
        is_trial = call.site.scope.parent is None and conventions.is_data_file(self.facts.filename)
        self.report(call.node, Severity.INFO if is_trial else Severity.WARNING, summary + cause, advice)

    def _ask_to_keep_workers(self, call: Call, pipeline: Pipeline, workers: cst.BaseExpression) -> None:
        facts, loop = self.facts, call.site.loop
        if pipeline.may_change():
            return
        if loop is None:
            advice = "Pass `persistent_workers=True`"
        elif counts_epochs(loop) and datasets.is_same_each_epoch(facts, call, pipeline):
            advice = "Build it before the loop, with `persistent_workers=True`"
        else:
            return
        node = call.node if facts.tree.contains(call.node, workers) else workers
        if type(workers) is not cst.Integer:
            advice += _UNLESS_NONE
        self.report(node, Severity.INFO, _RESTARTS, advice)

    def _names_device(self) -> bool:
        return "cuda" in self.facts.code


def _severity(trains: bool) -> Severity:
    """Inference mostly reads each result, so an upload has nothing to overlap with."""
    return Severity.WARNING if trains else Severity.INFO


def _judge(evidence: Evidence) -> Ruling:
    counts = evidence.inclusive + evidence.around
    if counts.guards:
        return guarded(counts)
    batches = f"of {counts.batches:,} batches were"
    faults = {
        f"{counts.inline_batches:,} {batches} loaded in the main process": counts.inline_batches,
        f"{counts.unpinned_batches:,} {batches} not pinned": counts.unpinned_batches,
        f"the workers were restarted {plural(counts.worker_restarts, 'time')}": counts.worker_restarts,
        f"{plural(counts.blocking_pinned_uploads, 'upload')} of pinned memory blocked": counts.blocking_pinned_uploads,
    }
    if (counts.batches or counts.uploads) and not evidence.everywhere.uploads:
        return Ruling(REFUTED, "nothing was uploaded to the GPU", counts)
    if any(faults.values()):
        return Ruling(CONFIRMED, " and ".join(fault for fault, count in faults.items() if count), counts)
    if counts.batches:
        return Ruling(REFUTED, "its batches came pinned, from workers that were started once", counts)
    if counts.uploads or counts.noop_casts or counts.host_reads:
        return Ruling(REFUTED, "no upload of pinned memory blocked", counts)
    return Ruling(INCONCLUSIVE, "no batch was drawn from it", counts)


CRITERION = Criterion(
    _judge,
    (Probe.LOADERS,),
    needs="how the loader is used",
    removes=(Cause.UPLOAD,),
    lowers=("syncs", "unpinned_batches", "inline_batches", "worker_restarts"),
)
