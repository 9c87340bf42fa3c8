"""An NVIDIA card for a machine that has none. Values are computed on the CPU, under CUDA's rules for mixing devices.

torch's own fake tensors hold no values and cannot go backward without a driver, so they could run no study.
"""

import functools
import math
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda:0")
CPU = torch.device("cpu")
_ACROSS = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}  # these may mix devices


def _answering(answer):
    return lambda *arguments, **options: answer


def install_cards(monkeypatch, count=1, capability=(8, 0), builds=("sm_75", "sm_80", "sm_90", "compute_90")):
    """Make torch.cuda report `count` cards of one kind, and a build of torch with code for `builds`."""
    answers = {
        "is_available": count > 0,
        "device_count": count,
        "get_device_capability": capability,
        "get_arch_list": list(builds),
        "get_device_name": "Fake card",
        "is_bf16_supported": capability >= (8, 0),
        "is_current_stream_capturing": False,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, _answering(answer))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)  # optimisers would ask it for a stream
    install_apple_gpu(monkeypatch, present=False)


def install_apple_gpu(monkeypatch, *, present):
    """Make torch report Apple's GPU, or none. Its own function is cached, and importing torchvision relies on that."""
    monkeypatch.setattr(torch.backends.mps, "is_available", functools.cache(lambda: present))


@contextmanager
def convolving_as_on_a_card():
    """Take the CPU's own convolutions from the fast engine, so that a run on the CPU rounds as one on the card does."""
    with (
        mock.patch("vplab_model.networks.engines.convolution._LEAST_FOR_TILES", math.inf),
        mock.patch("vplab_model.networks.engines.direct._HAS_ONEDNN", new=False),
    ):
        yield


def _on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def _put(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_card = True
    return result


def _tensors(*things):
    return [leaf for leaf in tree_leaves(things) if isinstance(leaf, torch.Tensor)]


def _is_card(place):
    if isinstance(place, torch.Tensor):
        return _on_card(place)
    return isinstance(place, str | torch.device) and str(place).startswith("cuda")


class FakeCuda(TorchFunctionMode):
    """Marks the storage of each tensor that is on the card."""

    def _move(self, tensor, *places, **options):
        given = (*places, options.pop("device", None))
        targets = [place for place in given if isinstance(place, str | torch.device | torch.Tensor)]
        to_card = _is_card(targets[0]) if targets else _on_card(tensor)
        on_cpu = [CPU if isinstance(place, str | torch.device) else place for place in places]
        moved = tensor.to(*on_cpu, **options)
        if to_card != _on_card(tensor):
            moved = moved.clone()
        return _put(moved) if to_card else moved

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "to":
            return self._move(*args, **kwargs)
        if name == "cpu":
            return self._move(*args, CPU, **kwargs)
        if name == "pin_memory":
            return args[0]
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if _is_card(kwargs.get("device")):
            return _put(function(*args, **kwargs | {"device": CPU}))
        tensors = _tensors(args, kwargs)
        if not any(map(_on_card, tensors)):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            return {"device": CUDA, "is_cuda": True, "is_cpu": False}[function.__self__.__name__]
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "__getitem__":  # the index may be on the CPU
            tensors = tensors[:1]
        if name not in _ACROSS and any(tensor.dim() and not _on_card(tensor) for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        result = function(*args, **kwargs)
        return result if name in _ACROSS else _put(result)


class FakeMps(TorchFunctionMode):
    """Apple's GPU, computing on the CPU. In a virtual Mac torch finds one, and can allocate nothing on it."""

    def __init__(self, *, virtual):
        super().__init__()
        self._virtual = virtual

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if str(kwargs.get("device")) == "mps":
            if self._virtual:
                raise RuntimeError("MPS backend out of memory (MPS allocated: 0 bytes, other allocations: 0 bytes)")
            kwargs["device"] = CPU
        return function(*args, **kwargs)
