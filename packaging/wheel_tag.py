"""The wheel holds an executable, so it suits one platform. It has no extension module, so it suits any Python."""

import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelTag(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data.update(pure_python=False, tag=f"py3-none-linux_{platform.machine()}")
