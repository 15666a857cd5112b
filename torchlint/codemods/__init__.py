"""One module for each rule that has a fix, named as the rule is, with `fix(facts, node) -> Rewrite | None`.

The engine calls it with the node that the rule reported, only for findings that are kept. `proofs` says whether a
rewrite is right, `writing` turns it into edits, `recipes` holds the rewrites that several rules share, and
`vectorising` turns loops into whole-tensor code.
"""
