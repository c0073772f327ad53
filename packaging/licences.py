"""Copies the licences and notices of all that is linked into hetc to a new folder. `build` runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# The first only names the other two.
DEBIAN_LLVM = [
    "/usr/share/doc/llvm-22-dev/copyright",
    "/usr/share/common-licenses/Apache-2.0",
    "/usr/share/common-licenses/BSD",
]
DEBIAN_ZSTD = "/usr/share/doc/libzstd-dev/copyright"


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout.strip()


def linked_crates() -> list[dict[str, Any]]:
    """Others' crates, but for those that run only during the build."""
    host = output_of("rustc", "--print", "host-tuple")
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}"))
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    dependencies = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    found = [key for key, crate in crates.items() if crate["name"] == "hetc"]
    for key in found:
        for dependency in dependencies[key]:
            is_normal = any(use["kind"] is None for use in dependency["dep_kinds"])
            is_macro = any("proc-macro" in target["kind"] for target in crates[dependency["pkg"]]["targets"])
            if is_normal and not is_macro and dependency["pkg"] not in found:
                found.append(dependency["pkg"])
    return [crates[key] for key in found if crates[key]["source"]]


def copy(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, to)


def copy_crate(crate: dict[str, Any], standard_texts: Path, to: Path) -> None:
    """Its subfolders count too: that is where isl and imath are."""
    source = Path(crate["manifest_path"]).parent
    notices = [file for file in source.rglob("*") if NOTICE.match(file.name) and file.is_file()]
    for file in notices:
        copy(file, to / "-".join(file.relative_to(source).parts))
    if notices:
        return
    if not crate["license"]:
        sys.exit(f"packaging: the crate {crate['name']} states no licence")
    for name in set(re.findall(r"[\w.-]+", crate["license"])) - {"AND", "OR", "WITH"}:
        copy(standard_texts / f"{name}.txt", to / f"{name}.txt")
    authors = ", ".join(crate["authors"]) or "its authors"
    (to / "NOTICE").write_text(f"{crate['name']} is by {authors}, under {crate['license']}.\n", encoding="utf-8")


def main(folder: Path) -> None:
    for file in map(Path, [os.environ["LLVM_LICENSE"]] if "LLVM_LICENSE" in os.environ else DEBIAN_LLVM):
        if not file.is_file():
            sys.exit(f"packaging: {file} is missing: set LLVM_LICENSE to the LICENSE.TXT of your LLVM")
        copy(file, folder / "llvm-and-mlir" / file.name)
    if os.path.isabs(output_of("cc", "-print-file-name=libzstd.a")):
        if not (file := Path(os.environ.get("ZSTD_LICENSE", DEBIAN_ZSTD))).is_file():
            sys.exit(f"packaging: {file} is missing: set ZSTD_LICENSE to the LICENSE of your libzstd")
        copy(file, folder / "zstd" / file.name)

    rust = Path(output_of("rustc", "--print", "sysroot"), "share/doc/rust")
    copy(rust / "COPYRIGHT-library.html", folder / "rust/COPYRIGHT-library.html")
    for crate in linked_crates():
        copy_crate(crate, rust / "licenses", folder / f"{crate['name']}-{crate['version']}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
