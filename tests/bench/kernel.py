"""What the kernel says about a process's memory and BPF objects, and BPF that does nothing."""

import ctypes
import os
import struct
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from children import Failure

SYS_BPF = 321  # x86-64
BPF_PROG_GET_FD_BY_ID, BPF_OBJ_GET_INFO_BY_FD, BPF_ENABLE_STATS = 13, 15, 32
BPF_PROG_LOAD, BPF_RAW_TRACEPOINT_OPEN, BPF_PROG_TYPE_RAW_TRACEPOINT = 5, 17, 17
RETURN_ZERO = struct.pack("QQ", 0xB7, 0x95)
PROGRAM_NAME = slice(64, 80)  # in struct bpf_prog_info


def bpf(command, attributes):
    buffer = ctypes.create_string_buffer(attributes, len(attributes))
    result = ctypes.CDLL(None, use_errno=True).syscall(SYS_BPF, command, buffer, len(attributes))
    if result < 0:
        raise Failure(f"bpf command {command} failed: {os.strerror(ctypes.get_errno())}")
    return result


@contextmanager
def timing_programs():
    """Like kernel.bpf_stats_enabled, but held by a descriptor, so that it ends with us."""
    fd = bpf(BPF_ENABLE_STATS, struct.pack("I", 0))
    try:
        yield
    finally:
        os.close(fd)


@contextmanager
def empty_hooks():
    """Programs that do nothing, on the tracepoints that fiberprof hooks."""
    texts = (RETURN_ZERO, b"MIT", b"sched_switch", b"sched_wakeup")
    buffers = [ctypes.create_string_buffer(text) for text in texts]
    code, licence, *tracepoints = map(ctypes.addressof, buffers)
    with ExitStack() as stack:
        attributes = struct.pack("IIQQ", BPF_PROG_TYPE_RAW_TRACEPOINT, 2, code, licence)
        stack.callback(os.close, program := bpf(BPF_PROG_LOAD, attributes))
        for name in tracepoints:
            stack.callback(os.close, bpf(BPF_RAW_TRACEPOINT_OPEN, struct.pack("QI", name, program)))
        yield


def program_name(program_id):
    fd = bpf(BPF_PROG_GET_FD_BY_ID, struct.pack("I", program_id))
    info = ctypes.create_string_buffer(PROGRAM_NAME.stop)
    try:
        bpf(BPF_OBJ_GET_INFO_BY_FD, struct.pack("IIQ", fd, len(info), ctypes.addressof(info)))
    finally:
        os.close(fd)
    return info.raw[PROGRAM_NAME].rstrip(b"\0").decode()


def bpf_objects(pid, kind):
    """The fdinfo of each "map" or "prog" that a process holds, by id."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            info = dict(line.partition(":")[::2] for line in path.read_text().splitlines())
            if f"{kind}_type" in info:
                found[int(info[f"{kind}_id"])] = info
    return found


def memory_mb(pid):
    """Resident memory, and that of BPF objects. Mapped arrays count as the latter only."""
    resident_kb, is_map = 0, False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        key, value, *_ = *line.split(), ""
        if not key.endswith(":"):
            is_map = line.endswith("bpf-map")
        elif key == "Rss:" and not is_map:
            resident_kb += int(value)
    objects = [*bpf_objects(pid, "map").values(), *bpf_objects(pid, "prog").values()]
    return resident_kb * 1024 / 1e6, sum(int(info["memlock"]) for info in objects) / 1e6
