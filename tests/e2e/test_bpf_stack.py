"""Linux 6.1 adds up BPF stack frames more strictly than the kernel that the tests may run on."""

import functools
import re

import pytest
from c_targets import output_of
from harness import BUILD, ROOT

RUNTIMES = sorted(path.parent.name for path in ROOT.glob("bpf/runtimes/*/adapter.bpf.c"))
OBJECTS = ["none", *RUNTIMES, *(f"{name}-recording" for name in RUNTIMES)]
STACK_MAX = 512
SPARE = 64  # so that the next change, or another version of clang, still fits
FRAME_UNIT = 32
INSTRUCTION_BYTES = 8
CALL = "85 10"  # of a BPF function, not of a helper


def functions_of(path):
    """For each function, its stack frame and the functions that it calls or hands to a helper."""
    listing = output_of("llvm-objdump", "-dr", path)
    frames, references, at_offset = {}, {}, {}
    for section in listing.split("Disassembly of section ")[1:]:
        parts = re.split(r"^([0-9a-f]+) <(?!LBB)(\w+)>:$", section, flags=re.M)
        for offset, name, body in zip(parts[1::3], parts[2::3], parts[3::3]):
            if section.startswith(".text:"):
                at_offset[int(offset, 16)] = name
            uses = re.findall(r"\(r10 - (\d+)\)|(r\d) = r10\n.*?\2 \+= -(\d+)", body, flags=re.S)
            depth = max((int(direct or by_pointer) for direct, _, by_pointer in uses), default=1)
            frames[name] = -(-depth // FRAME_UNIT) * FRAME_UNIT
            references[name] = re.findall(
                r"(\d+):\s+(85 10|18 ..)[ 0-9a-f]*\t(?:call|r\d =) (-?\d+).*\n"
                r"(?:\s+\w+:\s+R_BPF_\w+\s+(\S+))?",
                body,
            )

    def callee(index, kind, operand, symbol):
        if symbol == ".text":
            offset = (int(operand) + 1) * INSTRUCTION_BYTES if kind == CALL else int(operand)
            return at_offset[offset]
        if symbol or kind != CALL:
            return symbol if symbol in frames else None
        # With no relocation it is the distance to a static function.
        return at_offset.get((int(index) + int(operand) + 1) * INSTRUCTION_BYTES)

    calls = {name: {callee(*each) for each in found} - {None} for name, found in references.items()}
    return frames, calls


@pytest.mark.parametrize("name", OBJECTS)
def test_no_chain_of_calls_outgrows_the_stack_of_linux_6_1(name):
    frames, calls = functions_of(BUILD / "bpf" / f"{name}.bpf.o.full")

    @functools.cache
    def deepest(name):
        chains = [deepest(callee) for callee in calls[name]]
        return [(name, frames[name]), *max(chains, key=size, default=[])]

    def size(chain):
        return sum(frame for _, frame in chain)

    probe = f"{name.removesuffix('-recording')}_probe"
    assert name == "none" or len(deepest(probe if probe != "cats_probe" else "switch_hook")) > 3
    worst = max(map(deepest, frames), key=size)
    assert size(worst) <= STACK_MAX - SPARE, str(worst)
