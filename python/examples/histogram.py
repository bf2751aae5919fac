"""Count the instructions of a library by mnemonic: histogram.py LIBRARY ARCH."""

import sys
from collections import Counter

import gpuasm


def histogram(library: str, arch: str) -> Counter[str]:
    """Return how often each mnemonic occurs in the machine code for one target."""
    counts: Counter[str] = Counter()
    for name, content in gpuasm.extract(library, arch=arch).items():
        if name.endswith(".ptx") or not gpuasm.info(content)["modules"][0]["kernels"]:
            continue
        for kernel in gpuasm.load(content).kernels:
            counts.update(kernel.mnemonics())
    return counts


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for mnemonic, count in histogram(sys.argv[1], sys.argv[2]).most_common():
        print(f"{count:10} {mnemonic}")
