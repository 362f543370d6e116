"""What a generated program keeps for its whole life, and so what a search for keepers has to walk over."""

import collections
import functools
import gc
import sys
import types
import weakref

import torch
from probes import calls, limit_memory, say
from torch import nn

CARD = 2 << 30


def block(size, device=0):
    return torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")


def counting(base, *names, metaclass=type):
    """A subclass of `base` that counts each call of those methods."""

    def counted(name):
        def method(*arguments, **options):
            calls[f"{base.__name__}.{name}"] += 1
            if not hasattr(base, name):
                raise AttributeError(name)
            return getattr(base, name)(*arguments, **options)

        return method

    return metaclass(f"Counting{base.__name__.title()}", (base,), {name: counted(name) for name in names})


class Watched(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, kinds, arguments=(), options=None):
        calls["__torch_function__"] += 1
        return super().__torch_function__(function, kinds, arguments, options)


class Wrapper(torch.Tensor):
    """Has no storage of its own, like a DTensor or a quantized weight."""

    @staticmethod
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)

    def __init__(self, inner):
        self.inner = inner

    @classmethod
    def __torch_dispatch__(cls, function, kinds, arguments=(), options=None):
        calls["__torch_dispatch__"] += 1
        raise NotImplementedError(function)


def _floats(*shape, **options):
    return torch.empty(*shape, device="cuda", **options)


def _copy_on_write():
    model, teacher = nn.Linear(512, 512, device="cuda"), nn.Linear(512, 512, device="cuda")
    teacher.weight.data = model.weight.data._lazy_clone()
    return model, teacher, torch.optim.SGD(teacher.parameters(), 0.1)


def _freed_storage():
    weight = nn.Parameter(_floats(512, 512))
    weight.untyped_storage().resize_(0)  # as FSDP does
    return weight


def _packed_graph():
    def unpack(packed):
        calls["unpack"] += 1
        return packed[0]

    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor.detach()], unpack):
        return _floats(512, 512, requires_grad=True).sin().cos()


def _fake():
    with torch._subclasses.FakeTensorMode():
        return _floats(512, 512)


ODD_TENSORS = {
    "sparse": lambda: torch.eye(4).to_sparse().cuda(),
    "csr": lambda: torch.eye(4).to_sparse_csr().cuda(),
    "nested": lambda: torch.nested.nested_tensor([_floats(2, 8), _floats(3, 8)]),
    "meta": lambda: nn.Linear(4096, 4096, device="meta"),
    "fake": _fake,
    "lazy module": lambda: nn.LazyLinear(8, device="cuda"),
    "subclass": lambda: _floats(512, 512).as_subclass(Watched),
    "wrapper": lambda: Wrapper(_floats(512, 512)),
    "copy on write": _copy_on_write,
    "freed storage": _freed_storage,
    "packed graph": _packed_graph,
    "views": lambda: [_floats(512, 512)[3, :2], _floats(1).expand(1 << 20, 1 << 20), _floats(0)],
    "conjugate": lambda: _floats(64, dtype=torch.complex64).conj(),
    "storage": lambda: _floats(512, 512).untyped_storage(),
    "inference": torch.inference_mode()(lambda: _floats(512, 512)),
    "mkldnn": lambda: torch.ones(4, 4).to_mkldnn(),
    "pinned": lambda: torch.empty(1024, pin_memory=True),
}


def odd_tensors(kinds):
    return {kind: ODD_TENSORS[kind]() for kind in kinds}


def hostile_objects():
    """Each holds a tensor, and counts the calls that a careless walk would make."""
    common = "__getattribute__", "__getattr__", "__hash__", "__eq__", "__repr__"
    container = "__getattribute__", "__iter__", "__len__", "__getitem__", "__repr__"
    thing = counting(object, *common, metaclass=counting(type, *common))()
    thing.tensor = block(1 << 20)

    class Liar:
        __slots__ = ("tensor", "unset", "__weakref__")

        @property
        def __class__(self):
            calls["__class__"] += 1
            return torch.Tensor

        @property
        def __dict__(self):
            calls["__dict__"] += 1
            raise SystemExit("__dict__ was read")

    liar = Liar()
    liar.tensor = block(1 << 20)
    module = counting(types.ModuleType, "__getattribute__", "__dir__")("hostile_module")
    module.tensor = block(1 << 20)
    sys.modules["hostile_module"] = module
    return [
        {thing: liar, counting(str, *common, "__str__")("key"): block(512), "\udc80\0" * 99: block(512)},
        counting(dict, *container, "items", "keys", "values")(tensor=block(1 << 20)),
        counting(list, *container)([block(1 << 20)]),
        counting(collections.deque, *container)([block(512)], 4),
        weakref.proxy(liar),
        weakref.proxy(Liar()),  # dead already
    ]


class Node:
    def __init__(self, value, following=None):
        self.value, self.following = value, following


def _suspended(value):
    yield value


GRAPHS = {
    "records": lambda size, leaf: [{"id": number, "mean": leaf} for number in range(size)],
    "table": lambda size, leaf: {f"key {number}": (number, [leaf]) for number in range(size // 2)},
    "chain": lambda size, leaf: functools.reduce(lambda rest, _: Node(leaf, rest), range(size), None),
    "nest": lambda size, leaf: functools.reduce(lambda inner, _: [inner], range(size), leaf),
    "closures": lambda size, leaf: [(lambda kept: lambda: kept)(leaf) for _ in range(size // 3)],
    "generators": lambda size, leaf: [_suspended(leaf) for _ in range(size // 3)],
    "views": lambda size, leaf: [leaf[number % 512 :] for number in range(size // 20)],
}


def object_graph(shape, size):
    collecting = gc.isenabled()
    gc.disable()  # which halves the time that building takes
    graph = GRAPHS[shape](size, block(1 << 20))
    if collecting:
        gc.enable()
    return graph


def host_memory(size):
    """The limits leave no room for a second copy."""
    limit_memory(size + CARD + (1 << 30))
    try:
        bytearray(1 << 40)
    except MemoryError:
        say("the limit holds")
    return bytearray(b"x") * size
