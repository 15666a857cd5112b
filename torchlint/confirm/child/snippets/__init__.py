"""Runs lifted snippets on made-up inputs. `python -m torchlint.confirm.child.snippets FOLDER` is the child process."""
