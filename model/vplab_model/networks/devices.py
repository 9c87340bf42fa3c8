"""Choosing a device, and fixing the settings that change its rounding."""

import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor
from vplab_core.errors import UserError


def check_device_name(name: str) -> None:
    """Refuse a name that could not be a device on any machine."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,3})?", name):
        raise UserError(f"There is no device '{name}'. Use auto, cpu, cuda, cuda:N or mps.")


def _has_code_for(capability: tuple[int, int]) -> bool:
    """Tell whether this build of torch has code for a card of this compute capability."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # torch lists no architectures, so the card is assumed to work
        return True
    for kind, major, minor in builds:
        # Compiled code runs on later cards of its generation, and portable code on any later one.
        is_portable = kind == "compute"
        if (int(major), int(minor)) <= capability and (is_portable or int(major) == capability[0]):
            return True
    return False


def _cuda_cards() -> dict[str, bool]:
    """Return the name of each NVIDIA card that torch sees, and whether torch can use it."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of an old card or driver, which `idle_card` explains
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return {f"cuda:{index}": _has_code_for(torch.cuda.get_device_capability(index)) for index in range(count)}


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
    cards = _cuda_cards()
    if any(cards.values()):
        return None
    build = f"torch {torch.__version__}"
    remedy = "Install torch and torchvision as pytorch.org says for"
    if cards:
        return f"{build} has no code for the {torch.cuda.get_device_name(0)}. {remedy} a CUDA version that has it."
    if (name := _listed_card()) is None:
        return None
    if torch.version.cuda is None:
        return f"{build} is a build for CPUs, and cannot use the {name}. {remedy} CUDA."
    trouble = f"{build} cannot start CUDA {torch.version.cuda} on the {name}."
    return f"{trouble} Update the NVIDIA driver. Or: {remedy} an older CUDA version."


def idle_apple_gpu() -> str | None:
    """If torch finds Apple's GPU and cannot compute on it, as in a virtual Mac, say so."""
    if not torch.backends.mps.is_available():
        return None
    try:
        ones = torch.ones(1, 1, 3, 3, device="mps")
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        return f"Apple's GPU cannot compute here, as in a virtual machine. torch says: {error}"
    return None


def find_devices(name: str) -> list[str]:
    """Return the devices of this machine that `name` stands for. `cuda` is every GPU."""
    check_device_name(name)
    if name == "cpu":
        return [name]
    gpus = [card for card, usable in _cuda_cards().items() if usable]
    apple = ["mps"] if torch.backends.mps.is_available() and not idle_apple_gpu() else []
    present = [*gpus, *apple, "cpu"]
    if name == "auto":
        return gpus or apple or ["cpu"]
    if name == "cuda" and gpus:
        return gpus
    if name in present:
        return [name]
    lack = f"This machine has no device '{name}' that torch can use. It has: {', '.join(present)}."
    raise UserError(f"{lack} {idle_card() or idle_apple_gpu() or ''}".strip())


def describe(device: str) -> str:
    """Describe a device for the user, with the card's model or the CPU's instruction set."""
    if device.startswith("cuda"):
        return f"{device}, {torch.cuda.get_device_name(device)}"
    if device == "mps":
        return "mps, Apple's GPU"
    return f"cpu, with {torch.backends.cpu.get_cpu_capability()}"


class _Rounding(NamedTuple):
    """The settings of torch that change the last digits of a result."""

    threads: int
    matmul_tf32: bool
    cudnn_tf32: bool
    deterministic: bool
    benchmark: bool

    @classmethod
    def current(cls) -> "_Rounding":
        return cls(
            threads=torch.get_num_threads(),
            matmul_tf32=torch.backends.cuda.matmul.allow_tf32,
            cudnn_tf32=torch.backends.cudnn.allow_tf32,
            deterministic=torch.backends.cudnn.deterministic,
            benchmark=torch.backends.cudnn.benchmark,
        )

    def apply(self) -> None:
        torch.set_num_threads(self.threads)
        torch.backends.cuda.matmul.allow_tf32 = self.matmul_tf32
        torch.backends.cudnn.allow_tf32 = self.cudnn_tf32
        torch.backends.cudnn.deterministic = self.deterministic
        torch.backends.cudnn.benchmark = self.benchmark


@contextmanager
def reproducible(threads: int, *, tf32: bool) -> Iterator[None]:
    """Fix every setting that changes rounding, and afterwards restore the caller's settings and random state."""
    before = _Rounding.current()
    _Rounding(threads=threads, matmul_tf32=tf32, cudnn_tf32=tf32, deterministic=True, benchmark=False).apply()
    try:
        with torch.random.fork_rng(devices=[]), threadpool_limits(threads, "blas"):
            yield
    finally:
        before.apply()


def upload(values: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the device has bfloat16 in hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu" or not hasattr(torch.cpu, "get_capabilities"):  # older torch cannot tell
        return False
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))
