"""What needs a real GPU is named, and no other accelerator takes the program past the simulated device."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest
import torch
from confirm_command import write
from known_programs import PROGRAMS, traced

from torchlint.confirm.child.simulated.autocast import POLICIES, Policy

BEYOND = PROGRAMS / "beyond_the_simulation.py"


def test_each_use_is_named_on_its_line(tmp_path):
    # Stand-ins: Triton's launcher, and a real extension whose file names torch's CUDA library.
    write(tmp_path / "triton/runtime/jit.py", "class KernelInterface:\n    __getitem__ = print\n")
    extension = Path(importlib.util.find_spec("cmath").origin)
    if not extension.is_file() or sys.platform != "linux":
        pytest.skip("needs an extension module that still loads with bytes appended")
    (tmp_path / extension.name).write_bytes(extension.read_bytes() + b"libc10_cuda.so")
    sites = traced(BEYOND, "simulated", str(tmp_path)).trace.sites
    found = {(frames[0].row, name) for frames, counts in sites for name in counts.unsimulated}
    lines = enumerate(BEYOND.read_text().splitlines(), 1)
    assert found == {(row, line.partition("  # ")[2]) for row, line in lines if "  # " in line}


def test_libraries_pick_the_simulated_device_on_apple_silicon(tmp_path):
    # torch loads such a plug-in as its import ends, before the tracer starts.
    write(tmp_path / "apple-1.dist-info/METADATA", "Name: apple\nVersion: 1\n")
    write(tmp_path / "apple-1.dist-info/entry_points.txt", "[torch.backends]\napple = apple:pretend\n")
    write(
        tmp_path / "apple.py",
        """
        import platform, torch
        def pretend():
            platform.processor = lambda: "arm"
            torch.backends.mps.is_built = torch.backends.mps.is_available = lambda: True
            torch.mps.is_available = torch.xpu.is_available = lambda: True
        """,
    )
    program = write(
        tmp_path / "train.py",
        """
        import platform, sys, torch, accelerate, lightning, transformers
        assert platform.processor() == "arm" and not torch.mps.is_available() and not torch.xpu.is_available()
        assert lightning.Fabric().device.type == lightning.Trainer(logger=False).strategy.root_device.type == "cuda"
        assert transformers.TrainingArguments(sys.argv[1]).device.type == accelerate.Accelerator().device.type == "cuda"
        """,
    )
    assert not traced(program, "simulated", str(tmp_path)).failed


def test_autocast_has_the_lists_of_the_installed_torch():
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    policies = {
        "LOWER_PRECISION_FP": Policy.LOWER,
        "FP32": Policy.FLOAT32,
        "FP32_SET_OPT_DTYPE": Policy.SET_DTYPE,
        "PROMOTE": Policy.PROMOTE,
    }
    for macro, policy in policies.items():
        body = re.search(rf"#define AT_FORALL_{macro}\(_\)(.*?)\n\n", header, re.DOTALL)[1]
        names = {name.replace(", ", ".") for name in re.findall(r"_\((.*?)\)", body)}
        assert names and {POLICIES.get(name) for name in names if "Dimname" not in name} == {policy}
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    cast = {name[6:] for name in torch._C._dispatch_get_all_op_names() if has_kernel(name, "AutocastCUDA")}
    assert all("cudnn" in name for name in cast - POLICIES.keys())
