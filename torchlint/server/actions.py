"""Code actions: a finding's fix, its suppression, and all safe fixes at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from lsprotocol import types

from torchlint.files.code import Code
from torchlint.findings import Applicability, Edit, Finding, Fix
from torchlint.lint.ignoring import Statements, can_be_ignored
from torchlint.server.diagnostics import diagnostic
from torchlint.server.reviews import DocumentReview
from torchlint.server.text import Buffer

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = "source.fixAll.torchlint"
# What VS Code asks for, once, when a notebook is saved.
FIX_NOTEBOOK = f"notebook.{FIX_ALL}"


def is_wanted(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds are a hierarchy: `source.fixAll` asks for `source.fixAll.torchlint` too."""
    if context.only:
        return any(f"{kind}.".startswith(wanted + ".") for wanted in context.only)
    # An editor asks on its own at each move of the cursor, which is too often to fix a whole file.
    return kind == QUICK_FIX or (kind == FIX_ALL and context.trigger_kind != types.CodeActionTriggerKind.Automatic)


@dataclass(frozen=True, slots=True)
class Actions:
    review: DocumentReview
    names_versions: bool
    """Whether the editor takes edits that name a version, which it refuses once the text has moved on."""

    def quick_fixes(self, text: Buffer, selection: types.Range) -> Iterator[types.CodeAction]:
        """For the findings on the selection's lines: the fixes first, since an editor offers them in this order."""
        first = selection.start.line + 1
        last = max(first, selection.end.line + (selection.end.character > 0))
        findings = [f for f in self.review.findings_in(text) if f.location.row <= last and first <= f.end_location.row]
        for finding in findings:
            if finding.fix:
                yield self._fix(finding, finding.fix)
        if ignorable := list(filter(can_be_ignored, findings)):
            statements = Statements(text.source, self.review.document.is_notebook)
            for finding in ignorable:
                title = f"Ignore {finding.code} ({finding.name}) here"
                yield self._quick_fix(title, finding, [statements.ignoring([finding])], is_preferred=False)

    def fix_all(self, kind: str, fixed: Code) -> types.CodeAction:
        texts = zip(self.review.document.texts, fixed.cells, strict=True)
        edits = {text: [text.edit_to(source)] for text, source in texts if source != text.source}
        return types.CodeAction("Apply all safe torchlint fixes", kind=kind, edit=self._workspace_edit(edits))

    def _fix(self, finding: Finding, fix: Fix) -> types.CodeAction:
        is_safe = fix.applicability is Applicability.SAFE
        # The mark comes first because a menu cuts long titles.
        title = f"{finding.code}{'' if is_safe else ' (unsafe)'}: {fix.message}"
        return self._quick_fix(title, finding, fix.edits, is_preferred=is_safe)

    def _quick_fix(self, title: str, finding: Finding, edits: Iterable[Edit], is_preferred: bool) -> types.CodeAction:
        document = self.review.document
        by_text: dict[Buffer, list[types.TextEdit]] = defaultdict(list)
        for edit in edits:
            text = document.text(edit.cell)
            by_text[text].append(text.edit(edit))
        return types.CodeAction(
            title,
            kind=QUICK_FIX,
            diagnostics=[diagnostic(finding, document.text(finding.cell))],
            is_preferred=is_preferred,
            edit=self._workspace_edit(by_text),
        )

    def _workspace_edit(self, by_text: dict[Buffer, list[types.TextEdit]]) -> types.WorkspaceEdit:
        if not self.names_versions:
            return types.WorkspaceEdit(changes={text.uri: edits for text, edits in by_text.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(text.uri, text.version), edits)
                for text, edits in by_text.items()
            ]
        )
