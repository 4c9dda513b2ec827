"""What a process holds, seen from outside."""

import contextlib
import ctypes
import json
import mmap
import os
import re
import struct
from pathlib import Path

from c_targets import output_of
from harness import BUILD

MAP_LOCKED = 0x2000
LIBC = ctypes.CDLL(None)
# As in the Makefile.
BPFTOOL = max(Path("/usr/lib/linux-tools").glob("*/bpftool"), default="/usr/sbin/bpftool")
SYS_BPF = 321
MAP_GET_FD_BY_ID, GET_INFO_BY_FD = 14, 15
MAP_NAME = slice(24, 40)  # in struct bpf_map_info
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}


def patched_bytes(pid):
    """How many bytes of the code in its memory differ from its files."""
    count = 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, _, inode = line.split()[:5]
            if permissions != "r-xp" or inode == "0":
                continue
            first, last = (int(address, 16) for address in span.split("-"))
            with open(f"/proc/{pid}/map_files/{first:x}-{last:x}", "rb") as file:
                file.seek(int(offset, 16))
                stored = file.read(last - first)
            memory.seek(first)
            loaded = memory.read(len(stored))
            for at in range(0, len(stored), 4096):
                pages = stored[at : at + 4096], loaded[at : at + 4096]
                count += pages[0] != pages[1] and sum(a != b for a, b in zip(*pages))
    return count


class CodePages:
    """Placing a probe replaces a page of code, and removing it does not map the old one again."""

    def __init__(self, pid):
        self.smaps = Path(f"/proc/{pid}/smaps")
        paths = set(re.findall(r" r-xp \S+ \S+ \d+ +(/.*)", self.smaps.read_text()))
        self.locked = [self.lock(path) for path in paths]
        self.before = self.count()

    @staticmethod
    def lock(path):
        """Or a host that reclaims idle pages would unmap some too."""
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | MAP_LOCKED, mmap.PROT_READ)

    def count(self):
        return re.findall(r" r-xp .*?Rss: +(\d+).*?Anonymous: +(\d+)", self.smaps.read_text(), re.S)

    def have_changed(self):
        return self.count() != self.before


def bpf_objects(pid):
    """The kind and id of each BPF program, map and link that it holds."""
    objects = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            objects.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", info.read_text(), re.M))
        except OSError:  # closed meanwhile
            pass
    return objects


def switch_hooks(pid):
    """How many links to sched_switch it holds, however many descriptors of each."""
    links = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            if "tp_name:\tsched_switch" in (text := info.read_text()):
                links.add(re.search(r"link_id:\s+(\d+)", text)[1])
    return len(links)


def open_section(pid, section):
    """A map of a fiberprof by the end of its name, such as a section of its global variables."""
    for number in (int(number) for kind, number in bpf_objects(pid) if kind == "map"):
        ids = (ctypes.c_uint32 * 3)(number)
        file = open(LIBC.syscall(SYS_BPF, MAP_GET_FD_BY_ID, ids, ctypes.sizeof(ids)), "rb", 0)
        info = ctypes.create_string_buffer(MAP_NAME.stop)
        request = struct.pack("IIQ", file.fileno(), len(info), ctypes.addressof(info))
        assert LIBC.syscall(SYS_BPF, GET_INFO_BY_FD, request, len(request)) == 0
        if info.raw[MAP_NAME].rstrip(b"\0").endswith(section):
            return file
        file.close()
    raise AssertionError(f"process {pid} has no {section}")


@contextlib.contextmanager
def map_bytes(pid, section, start, size):
    with (
        open_section(pid, section) as file,
        mmap.mmap(file.fileno(), start + size) as memory,
        memoryview(memory)[start:] as part,
    ):
        yield part


def audit_variable(pid, name):
    """The bytes of an initialised variable of `fiberprof cpu`, to read and write."""
    symbols = output_of("llvm-nm", "-S", BUILD / "bpf" / "cpu_audit.bpf.o")
    start, size = re.search(rf"^(\w+) (\w+) D {name}$", symbols, re.M).groups()
    return map_bytes(pid, b".data", int(start, 16), int(size, 16))


def member_of(struct_name, *path):
    """The size of a struct that fiberprof shares with BPF, and a member's offset and size."""
    dump = output_of(BPFTOOL, "-j", "btf", "dump", "file", BUILD / "bpf" / "none.bpf.o")
    types = {each["id"]: each for each in json.loads(dump)["types"]}

    def size(kind):
        count = kind.get("nr_elems", 1)
        return kind["size"] if "size" in kind else count * size(types[kind["type_id"]])

    (outer,) = (t for t in types.values() if (t["kind"], t["name"]) == ("STRUCT", struct_name))
    inner, offset = outer, 0
    for name in path:
        (member,) = (each for each in inner["members"] if each["name"] == name)
        inner, offset = types[member["type_id"]], offset + member["bits_offset"] // 8
    return size(outer), offset, size(inner)


def global_member(pid, name):
    """The bytes of a member of `struct globals`, to read and write."""
    return map_bytes(pid, b".data.globals", *member_of("globals", name)[1:])


def target_member(pid, part, name):
    """The same for `part.name` in `struct target`, for a fiberprof's first target."""
    record_size, offset, size = member_of("target", part, name)
    return map_bytes(pid, b"targets", record_size + offset, size)


def program_names(pid):
    """Of the BPF programs that it holds, in order, and with a name again for each copy."""
    held = {int(number) for kind, number in bpf_objects(pid) if kind == "prog"}
    programs = json.loads(output_of(BPFTOOL, "-j", "prog", "show"))
    return sorted(each["name"] for each in programs if each["id"] in held)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def threads_of(pid):
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def children_of(pid):
    lists = (Path(f"/proc/{pid}/task/{tid}/children") for tid in threads_of(pid))
    return [int(child) for each in lists for child in each.read_text().split()]


def only_child(pid):
    (child,) = children_of(pid)
    return child


@contextlib.contextmanager
def stuck(pid):
    """Halts all threads but the first, so that the process does not show as stopped."""
    tids = []
    try:
        for tid in set(threads_of(pid)) - {pid}:
            # A thread that only helped with the loading may end at any moment.
            if LIBC.ptrace(PTRACE_SEIZE, tid, 0, 0) == 0:
                LIBC.ptrace(PTRACE_INTERRUPT, tid, 0, 0)
                if os.WIFSTOPPED(os.waitpid(tid, WAIT_FOR_THREADS)[1]):
                    tids.append(tid)
        assert len(tids) >= 2  # those that measure and that answer the doorbell
        yield
    finally:
        for tid in tids:
            if LIBC.ptrace(PTRACE_DETACH, tid, 0, 0) != 0:  # it has been killed
                os.waitpid(tid, WAIT_FOR_THREADS)


def bpf_object_exists(kind, number):
    """Asks the kernel for the first id of that kind after the one before it."""
    ids = (ctypes.c_uint32 * 3)(int(number) - 1)
    found = LIBC.syscall(SYS_BPF, GET_NEXT_ID[kind], ids, ctypes.sizeof(ids)) == 0
    return found and ids[1] == int(number)


def proc_stat_ns(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 10**9 // os.sysconf("SC_CLK_TCK")


def peek(memory, address):
    """The word at an address of an open /proc/PID/mem."""
    return int.from_bytes(os.pread(memory.fileno(), 8, address), "little")
