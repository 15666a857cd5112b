"""What runs in the child process of `torchlint confirm`. The only importer of torch.

The user's interpreter loads the package under another name and may lack its dependencies. So the modules here import
relatively, and only each other, `knowledge`, `evidence.counts`, torch and the standard library.
"""
