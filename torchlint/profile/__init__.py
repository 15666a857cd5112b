"""`torchlint profile`: from a trace of torch.profiler to the lines that cost time, and what to change there."""
