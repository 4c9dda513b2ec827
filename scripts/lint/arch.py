"""Fails if a file that is not marked as an architecture's names something of x86's.

Marked are the files under an arch/ folder, those named x86.* or x86_*, the preprocessor lines of an
arch.h, and one block in each public header.
"""

import re
import sys
from pathlib import Path

FOLDERS = ["src", "bpf", "vmlinux", "demo", "sdk", "include"]
SUFFIXES = {".c", ".h", ".S", ".java", ".dart"}
MARKED = re.compile(r"/arch/|/x86[._][^/]*$")
DIRECTIVE = re.compile(r"^#(if|elif|include).*", re.M)
BLOCK = re.compile(r"/\* Architectures: begin\. \*/.*?/\* Architectures: end\. \*/", re.S)
# Data: words in fibers' names, a field of Go's runtime, and a key of the trace event format.
DATA = re.compile(r'"(x86|amd64|bp)"')

# Each kind, its pattern, and an example that the pattern must match.
KINDS = [
    ("name or header", r"(?i:x86|amd64|i386)|<asm/", '#include "arch/x86/code.h"'),
    (
        "register",
        r"(?i:\b([re]?([abcd]x|bp)|[re](si|di|sp|ip)|r(8|9|1[0-5])[dwb]?|[xyz]mm\d+)\b)"
        r"|[a-z]_bp\b|\bREG_[RE]|orig_r?ax|eflags|[fg]s_?base|%[fg]s\b",
        "the goroutine is in AX",
    ),
    ("member of struct pt_regs", r"\bregs\)?->", "regs->cs"),
    ("DWARF register number", r"DW_OP_b?reg([1-9]|0 \+ \d)", "DW_OP_breg0 + 7"),
    ("opcode", r"(?i:(0x|\\x)(90|c3|cc|e8|e9)\b)|\bint3\b|endbr|cmpxchg", "code[0] == 0xe8"),
    (
        "system call",
        r"__NR_|\bsyscall\(\d|(SYS|SYSCALL)_[A-Z_]+( =)? \d"
        r"|\bSYS_(open|l?stat|poll|select|pipe|dup2|v?fork|epoll_wait|epoll_create|arch_prctl)\b",
        "syscall(SYS_poll)",
    ),
    (
        "page size",
        r"(?i:page\w*\W+(4096|0x1000)\b)|[%/] 4096\b|& [-~]?\(?(409[56]|0xfff)(U?L*)\b",
        "address % 4096",
    ),
    ("address limit", r"(<<|>>) 47\b|0x0*(7f{8}|80{8})\w{3}", "word >> 47"),
    ("red zone", r"(?i:red.?zone)", "RED_ZONE_BYTES"),
    ("debug register", r"(?i:\bdr[0-7]\b|debugreg)", "DR7"),
    ("intrinsic", r"\b_mm\d*_|__m(128|256|512)|intrin\.h|_ia32_|__SSE|__AVX|rdtsc", "_mm_pause()"),
]
# Outside bpf/, where it is BPF's: a template that is neither empty nor an assembler directive.
ASSEMBLY = ("inline assembly", r'\b(__)?asm(__)?\s*(\w+\s*)?\(\s*"[^".]', 'asm volatile("pause")')


def blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def unmarked_text(path: Path) -> str:
    text = DATA.sub("", path.read_text())
    if path.name == "arch.h":
        return DIRECTIVE.sub("", text)
    return BLOCK.sub(blank, text, count=1) if path.parts[0] == "include" else text


def complaints(path: Path) -> list[str]:
    text = unmarked_text(path)
    return [
        f"{path}:{text.count(chr(10), 0, match.start()) + 1}: x86's {kind}: {match[0]}"
        for kind, pattern, _ in KINDS + [ASSEMBLY] * (path.parts[0] != "bpf")
        for match in re.finditer(pattern, text)
    ]


def main() -> None:
    for kind, pattern, example in [*KINDS, ASSEMBLY]:
        assert re.search(pattern, example), f"the pattern for {kind} misses its example"
    found = [
        line
        for folder in FOLDERS
        for path in sorted(Path(folder).rglob("*"))
        if path.suffix in SUFFIXES and not MARKED.search(str(path))
        for line in complaints(path)
    ]
    if found:
        sys.exit("\n".join([*found, "Move these to a file named x86_*, behind a neutral header."]))


if __name__ == "__main__":
    main()
