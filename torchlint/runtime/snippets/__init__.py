"""Runs lifted snippets on made-up inputs. `python -m torchlint.runtime.snippets FOLDER` is the child process."""
