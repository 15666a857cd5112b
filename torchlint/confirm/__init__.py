"""The parent's side of `torchlint confirm`: what to run, and what the counts mean. It never imports torch."""
