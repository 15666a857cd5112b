"""One module a rule, named as the rule is. The engine finds them through the catalogue."""
