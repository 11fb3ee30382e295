"""A simulated accelerator. It computes on the processor, and refuses what a GPU would refuse.

torch cannot unregister a device, so only a process of its own may import this.
"""

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

NAME = "simulated"
aten = torch.ops.aten
# These take tensors from the processor on a GPU too: as the source, or as indices.
COPIES = {aten.copy_.default, aten._to_copy.default}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default}


class Module(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


backend_registration._setup_privateuseone_for_python_backend(NAME, Module())
DEVICE = torch.device(NAME, 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        with torch._C._DisableTorchDispatch():
            self = torch.Tensor._make_wrapper_subclass(
                cls,
                held.shape,
                strides=held.stride(),
                storage_offset=held.storage_offset(),
                dtype=held.dtype,
                device=DEVICE,
            )
        self.held = held
        return self

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    def tolist(self):
        return self.held.tolist()

    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return Remote(inner["held"])

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if any(each.__name__ == "LazyWeight" for each in types):
            return NotImplemented  # it goes first, as it would on a GPU
        return run(op, args, kwargs or {})


def run(op, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    remote = any(isinstance(each, Remote) for each in tensors)
    local = [each for each in tensors if not isinstance(each, Remote) and each.ndim]
    indexed = op in INDEXING and isinstance(args[0], Remote)
    if remote and local and op not in COPIES and not indexed:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    if (device := kwargs.get("device")) is not None:
        remote = device.type == NAME
        kwargs = kwargs | {"device": torch.device("cpu") if remote else device}
    if remote and kwargs.get("generator") is not None:
        raise RuntimeError(f"Expected a generator of the same device, in {op}")
    plain = tree_map(lambda each: each.held if isinstance(each, Remote) else each, (args, kwargs))
    found = op(*plain[0], **plain[1])
    if op is aten.copy_.default:
        return args[0]
    if not remote:
        return found
    found = tree_map(lambda each: Remote(each) if isinstance(each, torch.Tensor) else each, found)
    if op.overloadpacket is aten.to:  # from within a subclass, where it is not decomposed
        return found
    return return_and_correct_aliasing(op, args, kwargs, found)


class Simulation(TorchDispatchMode):
    """Catches the tensors that are made on the device."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return Remote.__torch_dispatch__(op, types, args, kwargs)


def _copy_from(source, target, non_blocking=False):
    target.held.copy_(source)
    return target


# `torch.tensor` and lists of indices go round every mode, to these.
_kernels = torch.library.Library("aten", "IMPL")
_kernels.impl("_copy_from", _copy_from, "PrivateUse1")
_kernels.impl(
    "empty_strided",
    lambda size, stride, dtype=None, **_: Remote(torch.empty_strided(size, stride, dtype=dtype)),
    "PrivateUse1",
)
