"""One file, from its text to its findings or its fixed text."""
