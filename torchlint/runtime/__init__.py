"""What runs in the child process of `torchlint confirm`. The only importer of torch.

The user's interpreter loads this folder under another name and may lack torchlint. So the modules here import each
other relatively, and nothing else but torch and the standard library.
"""
