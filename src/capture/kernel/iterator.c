#include "capture/kernel/iterator.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

struct bpf_link *iterator_attach(struct bpf_program *program, pid_t pid)
{
    union bpf_iter_link_info info = {0};
    struct bpf_iter_attach_opts options;

    /* libbpf demands zero padding, which its 1.1 LIBBPF_OPTS does not ensure without -O. */
    memset(&options, 0, sizeof options);
    options.sz = sizeof options;
    options.link_info = &info;
    options.link_info_len = sizeof info;
    info.task.pid = pid;
    return bpf_program__attach_iter(program, &options);
}

int iterator_run(const struct bpf_link *link)
{
    int tasks = bpf_iter_create(bpf_link__fd(link));
    ssize_t result;
    char none;

    if (tasks < 0)
        return -errno;
    while ((result = read(tasks, &none, 1)) < 0 && (errno == EAGAIN || errno == EINTR))
        ;
    result = result < 0 ? -errno : 0;
    close(tasks);
    return (int)result;
}
