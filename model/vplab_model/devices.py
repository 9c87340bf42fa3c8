"""Choosing a device, and fixing the settings that change its rounding."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor
from vplab_core.errors import UserError


def check_device_name(name: str) -> None:
    """Refuse a name that is no device on any machine."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,3})?", name):
        raise UserError(f"There is no device '{name}'. Use auto, cpu, cuda, cuda:N or mps.")


def _cuda_cards() -> dict[str, bool]:
    """Tell of each card that torch sees whether this build of torch has code for it."""
    with warnings.catch_warnings(action="ignore"):  # of an old card or driver, which `idle_card` explains
        cards = {}
        for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
            capability = torch.cuda.get_device_capability(index)
            builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
            # Compiled code runs on later cards of its generation, and portable code on any later one.
            cards[f"cuda:{index}"] = not builds or any(
                (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
                for kind, major, minor in builds
            )
        return cards


def _listed_card() -> str | None:
    """Name an NVIDIA card that the driver lists, unless the user or Slurm has hidden them all."""
    program = shutil.which("nvidia-smi")
    if program is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        command = [program, "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout
        return names.strip().partition("\n")[0] or None
    return None


def idle_card() -> str | None:
    """If this machine has an NVIDIA card and torch can use none, say why, with the remedy."""
    cards, build = _cuda_cards(), f"torch {torch.__version__}"
    if any(cards.values()):
        return None
    remedy = "Install torch and torchvision as pytorch.org says for"
    if cards:
        return f"{build} has no code for the {torch.cuda.get_device_name(0)}. {remedy} a CUDA version that has it."
    if (name := _listed_card()) is None:
        return None
    if torch.version.cuda is None:
        return f"{build} is a build for CPUs, and cannot use the {name}. {remedy} CUDA."
    return (
        f"{build} cannot start CUDA {torch.version.cuda} on the {name}. Update the NVIDIA driver. Or: {remedy} an "
        "older CUDA version."
    )


def find_devices(name: str) -> list[str]:
    """Return the devices of this machine that `name` stands for. `cuda` is every GPU."""
    check_device_name(name)
    gpus = [card for card, usable in _cuda_cards().items() if usable]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    present = [*gpus, *apple, "cpu"]
    found = {"auto": gpus or apple or ["cpu"], "cuda": gpus}.get(name, [name] if name in present else [])
    if not found:
        lack = f"This machine has no device '{name}' that torch can use. It has: {', '.join(present)}."
        raise UserError(f"{lack} {idle_card() or ''}".strip())
    return found


def describe(device: str) -> str:
    """Name a device as its owner knows it."""
    if device.startswith("cuda"):
        return f"{device}, {torch.cuda.get_device_name(device)}"
    return "mps, Apple's GPU" if device == "mps" else f"cpu, with {torch.backends.cpu.get_cpu_capability()}"


@contextmanager
def reproducible(threads: int, *, tf32: bool) -> Iterator[None]:
    """Fix all that changes rounding, and afterwards give the caller's settings and random state back."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = torch.get_num_threads(), matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark
    torch.set_num_threads(threads)
    matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = tf32, tf32, True, False
    try:
        with torch.random.fork_rng(devices=[]), threadpool_limits(threads, "blas"):
            yield
    finally:
        torch.set_num_threads(before[0])
        matmul.allow_tf32, cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = before[1:]


def upload(values: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the device has bfloat16 in hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # older releases cannot tell
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
