"""Loads the simulated device just before torch, and then tells `torch.cuda` of it."""

import ctypes
import importlib.util
import sys
from functools import partial
from pathlib import Path

KEPT_ALIVE = []


def announce(torch):
    cuda = torch.cuda
    cuda.capturing = False
    answers = {"is_available": True, "is_bf16_supported": True, "device_count": 1, "current_device": 0}
    answers |= dict.fromkeys(("init", "_lazy_init", "set_device", "manual_seed_all"))
    for name, answer in answers.items():
        setattr(cuda, name, lambda *_, answer=answer, **__: answer)

    def synchronize(device=None):
        if cuda.capturing:
            cuda.was_capture_broken = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    cuda.synchronize, cuda.is_current_stream_capturing = synchronize, lambda: cuda.capturing


def add_softmax(torch):
    """CUDA's kernels can take half and give fp32, which autocast relies on and the CPU's refuse."""

    def forward(kernel, x, axis, half_to_float):
        return kernel(x.to("cpu", torch.float32 if half_to_float else x.dtype), axis, False).to(x.device)

    def backward(kernel, gradient, output, axis, dtype):
        return kernel(gradient.cpu(), output.cpu(), axis, output.dtype).to(gradient.device, dtype)

    KEPT_ALIVE.append(library := torch.library.Library("aten", "IMPL"))
    for softmax in ("_softmax", "_log_softmax"):
        for name, run in ((softmax, forward), (f"{softmax}_backward_data", backward)):
            library.impl(name, partial(run, getattr(torch.ops.aten, name)), "CUDA")


class TorchFinder:
    is_searching = False

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "torch" or TorchFinder.is_searching:
            return None
        TorchFinder.is_searching = True
        spec = importlib.util.find_spec(name)  # Through the other finders, as the tracer's hook is one.
        TorchFinder.is_searching = False
        load = spec.loader.exec_module

        def load_with_the_device(torch):
            KEPT_ALIVE.append(ctypes.CDLL(Path(__file__).with_name("device.so")))
            load(torch)
            announce(torch)
            add_softmax(torch)

        spec.loader.exec_module = load_with_the_device
        return spec


sys.meta_path.insert(0, TorchFinder)
