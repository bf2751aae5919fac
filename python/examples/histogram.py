"""Count the instructions of a library by mnemonic: histogram.py LIBRARY ARCH."""

import re
import sys
from collections import Counter

import gpuasm

MNEMONIC = re.compile(r"^ *\[B[^\]]*\] +(?:@\S+ +)?(\w+)", re.MULTILINE)


def histogram(library: str, arch: str) -> Counter[str]:
    """Return how often each mnemonic occurs in the SASS for one target."""
    counts: Counter[str] = Counter()
    for name, content in gpuasm.extract(library, arch=arch).items():
        if name.endswith(".cubin"):
            counts.update(MNEMONIC.findall(gpuasm.disassemble(content)))
    return counts


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for mnemonic, count in histogram(sys.argv[1], sys.argv[2]).most_common():
        print(f"{count:10} {mnemonic}")
