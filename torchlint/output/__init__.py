"""One module a format, named as `--output-format` names it."""
