"""What a traced process does for `confirm --fix`: it runs other text in place of files, and records its results."""
