"""This module simulates a CUDA or an MPS device, so that its code paths are tested without one.

    with simulated_gpu("cuda") as gpu:
        sentilab.train("experiment=demo", "trainer.device=cuda")

The CPU does all the arithmetic. A tensor is "on the GPU" if its storage carries a mark, so views
share their base's device. Every call of a torch function passes through `SimulatedGpu`, which marks
the results, and raises an error where a real device would.

It cannot show a GPU's speed, memory or rounding, or that a kernel is missing. It covers only the
thread that started it, and it checks no rule during a backward pass.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo  # An optimiser would import it later, and it would then probe the GPU.
from torch import Tensor
from torch.overrides import TorchFunctionMode

from sentilab.training.trainer import Trainer
from sentilab.utils import devices

CPU = torch.device("cpu")
MEMORY = 8 * 2**30
# These functions accept tensors from different devices.
MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
MAY_MIX |= {"__set__", "__deepcopy__"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
# The CPU must wait for the GPU to get the value, or the size, of these functions' results.
READ_BACK = {"item", "tolist", "numpy", "equal", "allclose", "__contains__", "__format__"}
READ_BACK |= {"__bool__", "__int__", "__float__", "__index__", "nonzero", "argwhere", "bincount"}
READ_BACK |= {"masked_select", "unique", "unique_consecutive", "coalesce"}
# CUDA's autocast runs the first group of functions in bf16, and the second in float32.
IN_BF16 = {"linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "einsum", "conv1d"}
IN_BF16 |= {"scaled_dot_product_attention"}
IN_FLOAT32 = {"softmax", "log_softmax", "logsumexp", "sum", "cumsum", "norm", "layer_norm"}
IN_FLOAT32 |= {"exp", "log", "pow", "__pow__", "rsqrt", "reciprocal", "softplus", "mse_loss"}
IN_FLOAT32 |= {"cross_entropy", "binary_cross_entropy_with_logits"}


class DeviceFault(Exception):
    """The code did something that fails on a real GPU, or that makes the CPU wait for one."""


def tensors_in(value):
    """Return the tensors in a value, which may be a nest of lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def on_gpu(tensor):
    return getattr(storage_of(tensor), "on_gpu", False)


class SimulatedGpu(TorchFunctionMode):
    """While a SimulatedGpu is active, torch calls it in place of each of its own functions."""

    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.calls = 0  # This counts the calls that had a tensor on the GPU.
        self.waits = 0  # This counts how often the CPU would have waited for the GPU.
        self.may_wait = True
        self.in_backward = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":  # This is the getter of a property, such as `device`.
            name = getattr(function.__self__, "__name__", name)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.convert(name, *args, **kwargs)
        if name == "pin_memory":
            self.require(not on_gpu(args[0]), "Only a CPU tensor can be pinned.")
            return args[0].clone()
        if name == "new_tensor" and on_gpu(args[0]):
            kwargs = {"device": self.device} | kwargs
        if kwargs.get("device") is not None and name != "_parse_to":
            return self.create(function, args, kwargs)

        inputs = tensors_in([args, kwargs])
        on_cpu = [tensor for tensor in inputs if not on_gpu(tensor)]
        if len(on_cpu) == len(inputs):
            return function(*args, **kwargs)
        if name == "device":
            return self.device
        if name in ("is_cpu", "is_cuda", "is_mps"):
            return name == f"is_{self.device.type}"

        self.calls += 1
        self.check_call(name, args, kwargs, on_cpu)
        result = function(*self.autocast(name, args), **kwargs)
        for tensor in tensors_in(result):
            if not any(storage_of(tensor) is storage_of(other) for other in on_cpu):
                self.mark(tensor)
        return result

    def check_call(self, name, args, kwargs, on_cpu):
        """Apply a GPU's rules to a call that has a tensor on the GPU. `on_cpu` has the others."""
        is_numpy = name in ("numpy", "__array__") and not kwargs.get("force")
        self.require(not is_numpy, "NumPy cannot read a tensor on the GPU.")
        self.require(kwargs.get("generator") is None, f"{name} got a generator on the CPU.")
        if name in INDEXING:
            self.check_indexing(name, *args)
        elif name not in MAY_MIX:
            # A single number on the CPU may be an operand, but it cannot be joined or changed.
            in_place = name.endswith("_") and not name.endswith("__")
            changes_cpu = in_place and not any(map(on_gpu, tensors_in(args[:1] or kwargs)))
            allowed = all(tensor.ndim == 0 for tensor in on_cpu) and name not in ("cat", "stack")
            mixes = on_cpu and (changes_cpu or not allowed)
            self.require(not mixes, f"{name} got tensors on the GPU and on the CPU.")

        has_counts = name == "repeat_interleave" and isinstance(args[:2][-1], Tensor)
        unknown_size = has_counts and "output_size" not in kwargs
        is_nonzero = name == "where" and len(args) + len(kwargs) == 1
        if name in READ_BACK or unknown_size or is_nonzero or (name == "copy_" and on_cpu):
            self.wait(name)

    def check_indexing(self, name, tensor, index, value=None, *_):
        """Apply the rules for `tensor[index]`, and for `tensor[index] = value`."""
        indices = tensors_in(index)
        if not on_gpu(tensor):
            arrays = [part for part in indices if part.ndim]
            self.require(not any(map(on_gpu, arrays)), "A CPU tensor got an index on the GPU.")
        if indices and isinstance(value, Tensor) and value.ndim:
            self.require(on_gpu(value) == on_gpu(tensor), f"{name} got values on another device.")
        masks = [part for part in indices if part.dtype == torch.bool]
        is_masked_fill = isinstance(value, int | float) and isinstance(index, Tensor)
        arrives_late = isinstance(index, list) or not all(map(on_gpu, [tensor, *indices]))
        if arrives_late or (masks and not is_masked_fill):
            self.wait("indexing by a mask, or by an index on the CPU,")

    def convert(self, name, tensor, *args, copy=False, **kwargs):
        """Return what the tensor's method `to`, `cpu`, `cuda` or `type_as` would."""
        if name in ("cpu", "cuda"):
            args = (name, *args)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor) and on_gpu(args[0]):
            device = self.device
        if device is not None and device.type not in ("cpu", self.device.type):
            return tensor.to(*args, **kwargs)
        to_gpu = on_gpu(tensor) if device is None else device != CPU
        moves = to_gpu != on_gpu(tensor)
        if moves and not non_blocking:
            self.wait("a blocking copy")
        result = tensor.to(dtype or tensor.dtype, copy=copy or moves)
        return self.mark(result) if to_gpu else result

    def create(self, function, args, kwargs):
        """Return the result of a function that was given a `device`, such as `torch.zeros`."""
        if torch.device(kwargs["device"]).type != self.device.type:
            return function(*args, **kwargs)
        self.require(kwargs.get("generator") is None, "The GPU got a generator on the CPU.")
        result = function(*args, **kwargs | {"device": CPU})
        is_copy = function.__name__ in ("tensor", "as_tensor", "asarray", "new_tensor")
        if is_copy and not on_gpu(result):
            self.wait("a blocking copy")
            result = result.clone()  # It may share its memory with the argument.
        return self.mark(result)

    def autocast(self, name, args):
        """Return the arguments in the precision that the device's autocast would give them."""
        dtype = torch.bfloat16 if name in IN_BF16 else torch.float32 if name in IN_FLOAT32 else None
        if dtype is None or not torch.is_autocast_enabled(self.device.type):
            return args
        return [
            arg.to(dtype) if isinstance(arg, Tensor) and arg.is_floating_point() else arg
            for arg in args
        ]

    def mark(self, tensor):
        """Record that the tensor is on the GPU, and return it."""
        is_refused = self.device.type == "mps" and tensor.dtype == torch.float64
        self.require(not is_refused, "MPS has no float64.")
        storage_of(tensor).on_gpu = True
        return tensor

    def wait(self, cause):
        self.waits += 1
        self.require(self.may_wait, f"Here {cause} makes the CPU wait for the GPU.")

    def require(self, condition, message):
        # Autograd makes its gradients out of sight, so they lack the mark until they are read.
        if not condition and not self.in_backward:
            raise DeviceFault(message)

    def replacements(self):
        """Return the functions of torch that must be replaced, since no mode sees their calls."""
        run_backward = torch.autograd._engine_run_backward
        group_tensors = torch._C._group_tensors_by_device_and_dtype

        def backward(*args, **kwargs):
            # Gradient checkpointing repeats the forward pass, which must see the same device.
            with self, mock.patch.object(self, "in_backward", True):
                return run_backward(*args, **kwargs)

        def group(lists, *args):
            device = self.device if on_gpu(lists[0][0]) else CPU
            groups = group_tensors(lists, *args)
            return {(device, dtype): members for (_, dtype), members in groups.items()}

        def set_sync_debug_mode(mode):
            self.may_wait = mode != "error"

        return {
            "torch.autograd._engine_run_backward": backward,
            "torch._C._group_tensors_by_device_and_dtype": group,
            # Checkpointing compares the devices of intermediate results, which lack the mark.
            "torch.utils.checkpoint._allowed_determinism_checks_to_fns": {
                "default": lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}
            },
            "torch.backends.mps.is_available": lambda: self.device.type == "mps",
            "torch.backends.mps.is_macos_or_newer": lambda *_: True,
            "torch.cuda.is_available": lambda: self.device.type == "cuda",
            "torch.cuda.is_bf16_supported": lambda **_: True,
            "torch.cuda.is_current_stream_capturing": lambda: False,
            "torch.cuda.is_initialized": lambda: False,
            "torch.cuda.get_device_name": lambda *_: "simulated",
            "torch.cuda.get_device_properties": lambda _: SimpleNamespace(total_memory=MEMORY),
            "torch.cuda.set_sync_debug_mode": set_sync_debug_mode,
            # The function loses its cache here, which must not remember this GPU.
            "sentilab.utils.devices._cuda_fault": devices._cuda_fault.__wrapped__,
        }


@contextmanager
def simulated_gpu(kind):
    """Give this thread a "cuda" or an "mps" device during the block, and yield the simulator."""
    gpu = SimulatedGpu(kind)
    with ExitStack() as stack:
        for name, replacement in gpu.replacements().items():
            stack.enter_context(mock.patch(name, replacement))
        with gpu:
            yield gpu


def forbid_waiting_in_steps(monkeypatch):
    """Make it an error for any step but the first to wait for CUDA, real or simulated."""
    update = Trainer._update

    def without_waiting(trainer, *arguments):
        torch.cuda.set_sync_debug_mode("error" if trainer.state.global_step else "default")
        try:
            return update(trainer, *arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_update", without_waiting)
