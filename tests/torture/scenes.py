"""What a generated program does in each round. A scene leaves nothing behind, so that it can be repeated."""

import contextlib
import copy
import gc
import io
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref

import torch
from holdings import CARD, Node, block, counting
from probes import SHARED_DEVICE, THREAD_PREFIX, calls, check_interpreter, say, use_snaptrace
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

OVER_HALF = CARD * 9 // 16  # so a block that is freed late makes the next request fail


def _model(layers, device=0, kind=nn.Sequential):
    return kind(*(nn.Linear(64, 64, device=f"cuda:{device}") for _ in range(layers)))


def _batch(device=0):
    return torch.ones(8, 64, device=f"cuda:{device}")


def _in_threads(works, meanwhile=lambda: None):
    threads = [threading.Thread(target=work, name=f"{THREAD_PREFIX}{n}") for n, work in enumerate(works)]
    for thread in threads:
        thread.start()
    meanwhile()
    for thread in threads:
        thread.join()


def _run_out_of_memory():
    try:
        block(2 * CARD)
    except torch.OutOfMemoryError as error:
        say("caught", _frames(error))


def _frames(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def train(layers, steps, optimizer, style, device=0):
    model = _model(layers, device)
    stepper = getattr(torch.optim, optimizer)(model.parameters(), 0.1)
    for _ in range(steps):
        stepper.zero_grad()
        with torch.autocast("cuda", enabled=style == "autocast"):
            batch = _batch(device)
            out = checkpoint(model, batch, use_reentrant=False) if style == "checkpoint" else model(batch)
        out.sum().backward()
        stepper.step()
        check_interpreter()


def threads_train(threads, share_gpu, with_snaptrace, **training):
    devices = [SHARED_DEVICE] * threads if share_gpu else range(threads)
    works = [lambda device=device: train(**training, device=device) for device in devices]
    _in_threads(works, use_snaptrace if with_snaptrace else _run_out_of_memory)


def replace_gradients(layers, steps):
    """Spends its time in tensors' destructors, where PyTorch lets go of the GIL."""
    model = _model(layers)
    weights = list(model.parameters())
    optimizer = torch.optim.SGD(weights, 0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        for weight in weights:
            weight.grad = torch.empty_like(weight)


def grow(steps, pause, device=0):
    """One line keeps raising the peak, which starts a search while the loop goes on."""
    history = []
    for step in range(steps):
        features = block(OVER_HALF, device)
        history.append(block(1 << 20, device))
        if pause:
            time.sleep(pause)
        del features
        say("beyond the history", torch.cuda.memory_allocated(device) - ((step + 1) << 20))
        check_interpreter()


def fail_beside_growth(failures, with_snaptrace, **growth):
    """One thread's failures start searches while another frees what they might hold."""

    def fail():
        for _ in range(failures):
            _run_out_of_memory()
        if with_snaptrace:
            use_snaptrace()

    _in_threads([lambda: grow(**growth, device=1), fail])


def halve_the_batch(keep_error):
    model, size, errors = _model(2), 4 * CARD, []
    while True:
        try:
            activations = [model(_batch()), block(size // 2), block(size // 2)]
            break
        except torch.OutOfMemoryError as error:
            say("too large", size, _frames(error), torch.cuda.memory_allocated())
            if keep_error:
                errors.append(error)
            size = size * 2 // 3
    say("fits", size, len(activations), len(errors))


def optimizer_per_parameter(layers, steps):
    model = _model(layers)
    optimizers = {weight: torch.optim.Adam([weight], foreach=False) for weight in model.parameters()}

    def step(weight):
        optimizers[weight].step()
        optimizers[weight].zero_grad()

    hooks = [weight.register_post_accumulate_grad_hook(step) for weight in optimizers]
    for _ in range(steps):
        model(_batch()).sum().backward()
    for hook in hooks:
        hook.remove()


def many_models(count):
    for model in [_model(2) for _ in range(count)]:
        model(_batch())


def hostile_model(steps):
    """Counts the calls of a model's and an optimizer's methods, and the operators that are dispatched."""

    class CountOperators(TorchDispatchMode):
        def __torch_dispatch__(self, function, kinds, arguments=(), options=None):
            calls["operators"] += 1
            return function(*arguments, **options or {})

    methods = "__hash__", "__eq__", "__getattr__", "__len__", "__repr__", "named_modules", "named_parameters"
    model = _model(3, kind=counting(nn.Sequential, *methods))
    optimizer = counting(torch.optim.Adam, "__hash__", "__eq__", "__repr__")(model.parameters())
    with CountOperators():
        for _ in range(steps):
            model(_batch()).sum().backward()
            optimizer.step()
        _run_out_of_memory()


def tracebacks():
    def fail(*_):
        say("called from", [frame.name for frame in traceback.extract_stack()])
        raise ValueError

    model, hooked = _model(2), _model(2)
    hooked[1].register_forward_hook(fail)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for mistake in (
        lambda: model(torch.ones(3, 3, device="cuda")),
        lambda: hooked(_batch()),
        lambda: optimizer.step(fail),
        lambda: model(_batch()).backward(),
        lambda: model.__setstate__(3),
        lambda: model.register_parameter("a.b", None),
        lambda: model.load_state_dict({}),
        lambda: model.to("nowhere"),
        lambda: torch.optim.SGD([], 0.1),
    ):
        try:
            mistake()
        except Exception as error:
            say(type(error).__name__, _frames(error))


def lifetimes(repeats):
    """Objects die when the program lets go of them, and cycles only when it collects."""
    collecting = gc.isenabled()
    gc.disable()
    cycle = Node(block(1 << 20))
    cycle.following = cycle
    garbage = weakref.ref(cycle)
    del cycle
    for _ in range(repeats):
        model = _model(2)
        optimizer = torch.optim.Adam(model.parameters())
        model(_batch()).sum().backward()
        optimizer.step()
        _run_out_of_memory()
        say("references", [sys.getrefcount(it) for it in (model, model[0], model[0].weight, optimizer)])
        say("attributes", sorted(vars(model)), sorted(vars(optimizer)), sorted(vars(model[0].weight)))
        optimizer.zero_grad()
        # This refuses a tensor to which anything else refers, even weakly.
        torch.utils.swap_tensors(model[0].bias, nn.Parameter(torch.empty(64, device="cuda")))
        torch.save(copy.deepcopy(model), io.BytesIO())
        watched = [weakref.ref(it) for it in (model, model[0].weight, optimizer)]
        del model, optimizer
        say("dead", [it() is None for it in watched], "collected", garbage() is None)
    if collecting:
        gc.enable()


def _count(name):
    return lambda *_: calls.update([name])


os.register_at_fork(before=_count("before fork"), after_in_parent=_count("after fork"))


def children(count, sigchld, start):
    """The program hears of its own children and no others, also just after a search has begun."""
    handlers = {"default": signal.SIG_DFL, "ignored": signal.SIG_IGN, "handled": _count("SIGCHLD")}
    signal.signal(signal.SIGCHLD, handlers[sigchld])
    for number in range(count):
        _run_out_of_memory()
        if start == "subprocess":
            say("status", subprocess.run(["sh", "-c", f"exit {number}"], check=False).returncode)
        elif (child := os.fork()) == 0:
            torch.ones(8).sum()
            if start == "exec":
                os.execvp("true", ["true"])
            os._exit(number)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                say("waited", start != "subprocess" and pid == child, status)
        # Two signals that are pending at once would count as one.
        while sigchld == "handled" and calls["SIGCHLD"] <= number:
            time.sleep(0.001)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def pipes(count):
    """A pipe ends as soon as the program closes it, unless another process has a copy."""
    for _ in range(count):
        reader, writer = os.pipe2(os.O_NONBLOCK)
        _run_out_of_memory()
        os.close(writer)
        try:
            say("read", os.read(reader, 1))
        except BlockingIOError:
            say("the pipe is still open")
        os.close(reader)


def rewrite(memory):
    """Dirties every page just after a search has begun, so a forked copy would double them."""
    _run_out_of_memory()
    memory[::4096] = bytes(len(memory) // 4096)
