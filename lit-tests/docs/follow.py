"""Does what a page of the manual says, in the current folder.

A block whose first line is a comment with a file's name is saved under it. In a `console` block, each command must
print the lines that follow it, in order, with `…` for any text. It must fail if and only if they start with `error`.
"""

import re
import subprocess
import sys
from pathlib import Path


def check(command: str, expected: list[str]) -> None:
    done = subprocess.run(["bash", "-c", command], check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    printed = done.stdout.decode()
    lines = iter(printed.splitlines())
    for line in (line for line in expected if line != "…"):
        pattern = ".*".join(map(re.escape, re.split(" ?… ?", line)))
        if not any(re.fullmatch(pattern, own) for own in lines):
            sys.exit(f"`{command}` did not print `{line}`:\n{printed}")
    if (done.returncode != 0) != "".join(expected).startswith("error"):
        sys.exit(f"`{command}` ended with status {done.returncode}:\n{printed}")


def main() -> None:
    commands = 0
    for kind, text in re.findall(
        r"^```(\w+)\n(.*?)^```", Path(sys.argv[1]).read_text("utf-8"), re.MULTILINE | re.DOTALL
    ):
        if named := re.match(r"(?://|#) (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text, "utf-8")
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if kind == "console" else []:
            command, *expected = step.splitlines()
            check(command, expected)
            commands += 1
    if not commands:
        sys.exit("the page has no command")


main()
