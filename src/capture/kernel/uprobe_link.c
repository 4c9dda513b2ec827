#include "capture/kernel/uprobe_link.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "base/descriptors.h"
#include "base/memory.h"
#include "capture/kernel/host.h"

/* The part of union bpf_attr that this needs, which headers before Linux 6.6 lack. */
struct multi_link_request {
    uint32_t program, unused_target, attach_type, link_flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t count, flags, pid, padding;
};

int uprobe_link_many(int program, pid_t pid, const char *path, const struct uprobe_spot *spots,
                     size_t count)
{
    AUTO_FREE uint64_t *columns = xcalloc(3 * count, sizeof *columns);

    for (size_t i = 0; i < count; i++) {
        columns[i] = spots[i].offset;
        columns[count + i] = spots[i].semaphore_offset;
        columns[2 * count + i] = spots[i].cookie;
    }
    struct multi_link_request request = {
        .program = program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)columns,
        .semaphore_offsets = (uintptr_t)(columns + count),
        .cookies = (uintptr_t)(columns + 2 * count),
        .count = count,
        .pid = pid,
    };
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
    return link < 0 ? -errno : link;
}

int uprobe_link_one(int program, pid_t pid, const char *path, const struct uprobe_spot *spot)
{
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = host_uprobe_type(),
        .config = spot->semaphore_offset << 32,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = spot->offset,
    };
    AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &event, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return -errno;

    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = spot->cookie);
    return bpf_link_create(program, fd, BPF_PERF_EVENT, &options);
}

bool uprobe_link_many_works(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);

    /* Lets tests walk the path of older kernels. */
    if (getenv("FIBERPROF_SINGLE_UPROBES"))
        return false;
    AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", host_return_zero,
                                           ARRAY_SIZE(host_return_zero), &options);
    if (program < 0)
        return false;

    /* Neither try can attach: "/" is no regular file. Such links came with Linux 6.6, and missed
     * all threads but one until 46ba0e49b642 ("bpf: fix multi-uprobe PID filtering logic"), which
     * is in 6.10 and 6.6.35. That commit also made a negative pid invalid. */
    struct uprobe_spot spot = {0};
    bool exists = uprobe_link_many(program, 0, "/", &spot, 1) == -EBADF;
    bool filters_by_process = uprobe_link_many(program, -1, "/", &spot, 1) == -EINVAL;
    return exists && filters_by_process;
}
