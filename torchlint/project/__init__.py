"""What the files of a project tell each other. It works on summaries, which are plain data, and needs no parser."""
