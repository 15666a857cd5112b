"""A call with its callee resolved, in one form for `torch.max(x, 1)` and `x.max(1)`."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.knowledge import names
from torchlint.semantic.model.scopes import Scope
from torchlint.semantic.model.sites import Site


@dataclass(eq=False, slots=True)
class Call:
    node: cst.Call
    site: Site
    name: str
    """The last part of what is called: `max` of `torch.max` and of `x.max`, under any alias."""
    qualified: str
    """The dotted name of an imported callee or a builtin: `torch.max`, `builtins.max`. Otherwise empty."""
    receiver: cst.BaseExpression | None
    """`x` of the method call `x.max(1)`."""
    args: list[cst.BaseExpression]
    """The positional arguments. `*a` stands as `a`."""
    keywords: dict[str, cst.BaseExpression]
    unpacks_args: bool = False
    unpacks_keywords: bool = False
    op: str = ""
    """The name in `ops`, if this is a torch function or a method of something that may be a tensor."""
    callees: tuple[Scope, ...] = ()
    """The functions of this file that it may run, or is handed."""
    handed: tuple[Scope, ...] = ()
    """Those of them that it is handed."""
    runs_model: bool = False
    """Whether it calls a module, or an object that is used like one."""

    @property
    def operands(self) -> list[cst.BaseExpression]:
        """The positional arguments as a torch function takes them: a method's receiver comes first."""
        return self.args if self.receiver is None else [self.receiver, *self.args]

    @property
    def subject(self) -> cst.BaseExpression | None:
        """The tensor that an op works on."""
        return self.receiver or (self.args[0] if self.args else self.keywords.get("input"))

    @property
    def only_holds_arguments(self) -> bool:
        """Whether it stores, shows or tests a function that it is given, and does not run it."""
        return self.name in names.HOLDERS

    def argument(self, position: int, *names: str) -> cst.BaseExpression | None:
        """An argument by its position among the `operands`, or else by one of its keywords."""
        operands = self.operands
        if position < len(operands):
            return operands[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)
