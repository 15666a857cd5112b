"""Works out a file's context, and whether that changes anything that its rules asked when it stood alone."""

from __future__ import annotations

from collections.abc import Sequence

from torchlint.knowledge import names
from torchlint.project import questions
from torchlint.project.conditions import lets_through
from torchlint.project.context import ALONE, Context, Level
from torchlint.project.gists import gists_by_spelling
from torchlint.project.heat import function_heat
from torchlint.project.ids import CallId, FunctionId
from torchlint.project.linker import Linker
from torchlint.project.loops import call_effects
from torchlint.project.modes import called_in_steps
from torchlint.project.modules import module_of
from torchlint.project.outside_values import outside_values
from torchlint.project.reach import hazards
from torchlint.project.sharing import is_constant, reached_elsewhere, touched_elsewhere
from torchlint.project.summary import Asked
from torchlint.project.terms import Imported


def context_for(linker: Linker, file: str, asked: Sequence[Asked] | None, root: str) -> Context:
    """`ALONE` where the file's findings are certainly those that it has by itself. With no `asked`, never."""
    summary, values = linker.summaries[file], outside_values(linker, file)
    patched = tuple(sorted(summary.variables.keys() & linker.modules.patched.get(module_of(file), ())))
    stepped = called_in_steps(linker, file)
    if not any(values) and not patched and not stepped and asked is not None:
        answers = (questions.BY_NAME[each.question](linker, file, *each.arguments) == each.answer for each in asked)
        if all(answers):
            return ALONE
    functions = range(len(summary.functions))
    effects: dict[tuple[int, str], int] = {}
    for number, call in enumerate(summary.calls):
        if more := call_effects(linker, CallId(file, number)) & ~call.effects:
            effects[call.spot.function, call.spelled] = effects.get((call.spot.function, call.spelled), 0) | more
    # Of conditions that are spelled alike, only what holds of all can be told.
    coolings: dict[tuple[int, str], Level] = {}
    for condition in summary.conditions:
        key = condition.function, condition.spelled
        coolings[key] = max(coolings.get(key, Level.NEVER), lets_through(linker, file, condition))
    return Context(
        root,
        file,
        values,
        patched,
        reached=tuple(sorted(reached_elsewhere(linker, file))),
        touched=tuple(sorted(touched_elsewhere(linker, file))),
        constants=tuple(dotted for dotted in summary.imports if values.imports and is_constant(linker, file, dotted)),
        stepped=stepped,
        heats=[function_heat(linker, FunctionId(file, number)) for number in functions],
        answers={name: [ask(linker, file, at) for at in functions] for name, ask in questions.ABOUT_FUNCTIONS.items()},
        coolings={key: level for key, level in coolings.items() if level is not Level.STEP},
        effects=effects,
        gists=gists_by_spelling(linker, file),
        switches=tuple(sorted(name for name in linker.modules.switches if questions.has_switch(linker, file, name))),
        surroundings=tuple(sorted(hazards(linker, file))),
        loaders=[questions.loader_use(linker, file, number) for number in range(len(summary.loaders))],
        traits=_traits(linker, file),
    )


def _traits(linker: Linker, file: str) -> dict[tuple[str, int | str], int]:
    summary = linker.summaries[file]
    imports = {*summary.imports, *(term.dotted for term in summary.terms if type(term) is Imported)}
    parts: list[int | str] = [*range(len(summary.classes)), *sorted(imports)]
    made, loading = questions.traits_when_made, questions.traits_when_loading
    loading_by = questions.traits_when_loading_by
    found = {(made.__name__, part): traits for part in parts if (traits := made(linker, file, part))}
    if summary.loaders or any(name in call.keywords for call in summary.calls for name in names.TRAINER_DATA):
        found |= {(loading.__name__, part): loading(linker, file, part) for part in parts}
        found |= {(loading_by.__name__, at): loading_by(linker, file, at) for at in range(1, len(summary.functions))}
    return found
