"""PyTorch, which only a GPU's host needs."""

import importlib
from functools import cache, lru_cache
from typing import Any

from harness.data import Input


class LazyTorch:
    """Stands for the module, and imports it on first use."""

    def __getattr__(self, name: str) -> Any:
        return getattr(loaded(), name)


torch: Any = LazyTorch()


@cache
def loaded() -> Any:
    module = importlib.import_module("torch")
    module.set_float32_matmul_precision("highest")
    module.backends.cudnn.allow_tf32 = False
    return module


def on_host(definition: Input) -> Any:
    """A tensor in pageable memory."""
    return torch.from_numpy(definition.array()).to(getattr(torch, definition.type_name))


@lru_cache(maxsize=8)
def on_gpu(definition: Input) -> Any:
    """Shared between rows, so nothing may write to it."""
    return on_host(definition).cuda()
