"""Find code that rustc has miscompiled: miscompiled.py FOLDER, which holds optimised .mir files.

rustc 1.95 can drop a comparison that is both branched on and used as a number, which leaves a
bool that is read and never set (rust-lang/rust#158206). Unoptimised builds do not show it.
"""

import re
import sys
from pathlib import Path


def unset_bools(function: str) -> set[str]:
    """Return the locals of type bool that a function reads and never writes."""
    declared = set(re.findall(r"let (?:mut )?(_\d+): bool;", function))
    read = set(re.findall(r"(?:copy |move |&)(_\d+)\b", function))
    written = set(re.findall(r"^ +(_\d+) = ", function, re.MULTILINE))
    lent = set(re.findall(r"&(?:raw )?mut (_\d+)\b", function))
    return declared & read - written - lent


def main(folder: str) -> int:
    """Print each function that has such a local, and return the exit status."""
    functions = [
        (path.stem, function)
        for path in Path(folder).rglob("*.mir")
        for function in path.read_text().split("\nfn ")[1:]
    ]
    wrong = [(crate, function) for crate, function in functions if unset_bools(function)]
    for crate, function in wrong:
        print(f"{crate}: {function.partition('(')[0]} reads {sorted(unset_bools(function))}")
    print(f"{len(wrong)} of {len(functions)} functions are miscompiled")
    return int(bool(wrong) or not functions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
