#include "capture/kernel/iterator.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/descriptors.h"

int iterator_attach(int program, pid_t pid)
{
    union bpf_iter_link_info info = {0};
    struct bpf_link_create_opts options;

    /* libbpf demands zero padding, which its 1.1 LIBBPF_OPTS does not ensure without -O. */
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.iter_info = &info;
    options.iter_info_len = sizeof info;
    info.task.pid = pid;
    return bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
}

int iterator_run(int link)
{
    AUTO_CLOSE int tasks = bpf_iter_create(link);
    char none;

    if (tasks < 0)
        return -errno;
    while (read(tasks, &none, 1) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
    }
    return 0;
}
