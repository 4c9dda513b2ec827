#include "capture/kernel/host.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "target/proc/procfs.h"

#define UPROBE_TYPE "/sys/bus/event_source/devices/uprobe/type"
#define OLDEST_KERNEL "6.1"

struct bpf_insn host_return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                      {.code = BPF_JMP | BPF_EXIT}};

int host_check_privilege(struct error *error)
{
    const char *missing = !capability_is_ours(CAP_BPF) ? "CAP_BPF" : "CAP_PERFMON";

    if (capability_is_ours(CAP_SYS_ADMIN) ||
        (capability_is_ours(CAP_BPF) && capability_is_ours(CAP_PERFMON)))
        return 0;
    return fail(error, STATUS_HOST, "cannot load BPF programs: missing %s; run with sudo", missing);
}

static bool can_load(const struct bpf_insn *code, size_t count)
{
    AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", code, count, NULL);

    return program >= 0;
}

/* Lockdown takes away the helpers that read kernel memory (LOCKDOWN_BPF_READ_KERNEL), and the
 * verifier then calls them unknown. /sys/kernel/security/lockdown is not in containers. */
static bool is_locked_down(void)
{
    const struct bpf_insn read_a_byte[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 1},
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return can_load(host_return_zero, ARRAY_SIZE(host_return_zero)) &&
           !can_load(read_a_byte, ARRAY_SIZE(read_a_byte));
}

int host_fail(struct error *error, const char *action, int code)
{
    struct utsname system;

    if (code == EPERM)
        return fail(error, STATUS_HOST,
                    "cannot %s: %s; run with sudo, outside any user namespace or sandbox that "
                    "forbids BPF",
                    action, strerror(code));
    if (code == EMFILE || code == ENFILE || code == ENOMEM)
        return fail(error, STATUS_FAILED, "cannot %s: %s; raise the limit%s", action,
                    strerror(code), code == EMFILE ? " with ulimit -n" : "");
    if (code == KERNEL_BTF_TOO_NEW)
        return fail(error, STATUS_HOST,
                    "cannot %s: " KERNEL_BTF " has an unknown kind of type; update fiberprof",
                    action);
    if (uname(&system) == 0 && strverscmp(system.release, OLDEST_KERNEL) < 0)
        return fail(error, STATUS_HOST,
                    "cannot %s: %s; fiberprof needs Linux " OLDEST_KERNEL " or later", action,
                    strerror(code));
    if (is_locked_down())
        return fail(
            error, STATUS_HOST,
            "cannot %s: the kernel's lockdown forbids BPF programs to read its memory; boot "
            "with lockdown=integrity in place of confidentiality",
            action);
    return fail(error, STATUS_HOST,
                "cannot %s: %s; the kernel must be built with BPF tracing (CONFIG_BPF_EVENTS=y), "
                "and FIBERPROF_DEBUG=1 shows its reason",
                action, strerror(code));
}

int host_check_btf(struct error *error)
{
    if (access(KERNEL_BTF, R_OK) == 0)
        return 0;
    return fail(error, STATUS_HOST,
                "the kernel's BTF is missing (" KERNEL_BTF "); mount sysfs, or boot a kernel built "
                "with CONFIG_DEBUG_INFO_BTF=y");
}

__attribute__((format(printf, 2, 0))) static int
print_if_debugging(enum libbpf_print_level level, const char *format, va_list args)
{
    return level == LIBBPF_WARN && getenv("FIBERPROF_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

int host_prepare_to_load(struct error *error)
{
    libbpf_set_print(print_if_debugging);
    return host_check_privilege(error) < 0 ? -1 : host_check_btf(error);
}

int host_uprobe_type(void)
{
    char text[16];

    return procfs_read(AT_FDCWD, UPROBE_TYPE, text, sizeof text) > 0 ? (int)strtol(text, NULL, 10)
                                                                     : -1;
}

int host_check_uprobes(struct error *error)
{
    if (host_uprobe_type() >= 0)
        return 0;
    return fail(error, STATUS_HOST,
                "the kernel has no uprobes (" UPROBE_TYPE "); boot one built with "
                "CONFIG_UPROBE_EVENTS=y, or use --mode sample");
}
