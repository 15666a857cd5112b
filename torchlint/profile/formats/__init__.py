"""One module for each format of `profile`, named as `--output-format` names it. `tables` is what two of them share."""
