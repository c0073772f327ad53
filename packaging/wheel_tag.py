"""The wheel holds an executable, so it suits one platform. It has no extension module, so it suits any Python."""

import platform
import re
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Those that every system of a manylinux tag has.
COMMON_LIBRARIES = {"ld-linux-x86-64", "libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libstdc++", "libz"}


class WheelTag(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        headers = subprocess.check_output(["objdump", "--private-headers", "bin/hetc"], cwd=self.root, text=True)
        is_portable = set(re.findall(r"NEEDED +([^.]+)", headers)) <= COMMON_LIBRARIES
        system = "manylinux_" + platform.libc_ver()[1].replace(".", "_") if is_portable else "linux"
        build_data.update(pure_python=False, tag=f"py3-none-{system}_{platform.machine()}")
