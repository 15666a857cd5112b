"""From a finding to a snippet, with its fix."""

from __future__ import annotations

import ast
import marshal
import warnings
from collections.abc import Sequence
from dataclasses import replace

from torchlint.confirm.child.snippets.job import LAPS, Lifting, Snippet, Variant
from torchlint.confirm.claims import Claim
from torchlint.confirm.lifting import names, selection
from torchlint.confirm.lifting.fixed_file import FixedFile
from torchlint.confirm.lifting.hints import Knowledge
from torchlint.confirm.lifting.rewriting import rewrite
from torchlint.confirm.lifting.selection import DEFINITIONS, Selection
from torchlint.confirm.syntax import FUNCTIONS, LOOPS, Extent, Syntax, extent
from torchlint.findings import Edit
from torchlint.settings.options import Options

_LIBRARIES = {"torch", "numpy", "math", "builtins"}


class CannotLift(Exception):
    """The message is a clause that says why."""


class Lifter:
    """Makes the snippets of one file, whose lines end in line feeds. Build it, and use it, on the large stack."""

    def __init__(self, text: str, options: Options, filename: str) -> None:
        self._text = text
        self.source = Syntax(text)
        self._knowledge = Knowledge(text, self.source, options, filename)

    def lift(self, claim: Claim, edits: Sequence[Edit]) -> Snippet:
        statements = self.source.statements_at(claim.span.start)
        if not statements:
            raise CannotLift("this Python cannot parse the file")
        flagged = statements[-1]
        if isinstance(flagged, DEFINITIONS):
            raise CannotLift("it is part of a definition's header")
        scope = next((each for each in reversed(statements) if isinstance(each, DEFINITIONS)), self.source.module)

        narrow = Selection(totals=frozenset(names.only_added_to(flagged) if edits else ()))
        narrow.whole.add(flagged) if claim.span.contains(extent(flagged)) else narrow.add(flagged)
        if claim.criterion.repeats_earlier:
            selection.add_earlier_conversion(narrow, scope, flagged, claim.span)
        fixed = FixedFile(self._text, self.source, edits) if edits else None
        if fixed:
            selection.add_edited(narrow, scope, fixed.replaced)
        wide = selection.with_definitions(narrow, scope, lambda node: self._knowledge.is_computation(node, _LIBRARIES))

        uploaded = claim.span if claim.criterion.starts_on_host else None
        selections = (wide, narrow) if wide != narrow else (narrow,)
        liftings = tuple(self._lifting(claim, scope, chosen, fixed, uploaded) for chosen in selections)
        no_grad, default_device = self._knowledge.surroundings(flagged)
        snippet = Snippet(liftings, claim.watch, no_grad, default_device)
        in_loop = any(isinstance(each, LOOPS) for each in statements)
        if claim.criterion.grows_with_calls and isinstance(scope, FUNCTIONS) and not in_loop:
            parameters = {node.arg for node in ast.walk(scope.args) if isinstance(node, ast.arg)} - {"self", "cls"}
            return replace(snippet, calls=LAPS, parameters=tuple(sorted(parameters)))
        return snippet

    def _lifting(
        self, claim: Claim, scope: ast.AST, chosen: Selection, fixed: FixedFile | None, uploaded: Extent | None
    ) -> Lifting:
        filename = claim.watch.filename
        # A fix must be compared with the statement as it stands.
        modules = [rewrite(scope, chosen, None if fixed else claim.span)]
        lifting = Lifting(_compile(modules[0], filename, names.imports(self.source.module, scope)), None, {})
        if fixed and (new_scope := fixed.scope(scope)):
            modules.append(rewrite(new_scope, fixed.selection(new_scope, chosen)))
            lifting = replace(lifting, fixed=_compile(modules[1], filename, names.imports(fixed.module, new_scope)))
        return replace(lifting, hints=self._knowledge.hints(modules, uploaded))


def _compile(module: ast.Module, filename: str, imports: dict[str, str]) -> Variant:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Variant(marshal.dumps(compile(module, filename, "exec", dont_inherit=True)), imports)
    except (SyntaxError, ValueError) as error:
        raise CannotLift(f"it does not compile alone: {getattr(error, 'msg', error)}") from error
