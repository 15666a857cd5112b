"""Summarises a YAML config as the calls that a program makes of it, so that the call graph takes it as any file."""

from __future__ import annotations

from torchlint.project.configs import Config
from torchlint.project.summary import CallRecord, Function, Manner, Spot, Store, Summary
from torchlint.project.terms import Configuration, Container, Imported, OneOf, Registered, Result, Term
from torchlint.values import Kind


def summary_of_config(config: Config) -> Summary:
    terms: list[Term] = []
    calls, stores, built = list[CallRecord](), list[Store](), list[int]()

    def add(term: Term) -> int:
        terms.append(term)
        return len(terms) - 1

    everything = add(Configuration())
    for number, target in enumerate(config.targets):
        # A program may fill any other parameter, and Hydra does so from the group of that name.
        keywords = {"**": everything}
        for name, given in target.arguments.items():
            parts = [built[index] for index in given]
            keywords[name] = add(OneOf([*parts, add(Container(Kind.SEQUENCE, parts, may_hold_code=True))]))
        named = add(Imported(target.name) if target.is_dotted else Registered(target.name))
        manner = Manner.BINDS if target.is_partial else Manner.CALLS
        calls.append(
            CallRecord(Spot(0), target=named, manner=manner, name=target.name.rpartition(".")[2], keywords=keywords)
        )
        built.append(add(Result(number)))
        stores.append(Store(everything, target.key, built[-1]))
    return Summary([Function("")], calls=calls, terms=terms, stores=stores)
