#include "target/proc/tls.h"

#include <sys/syscall.h>
#include <unistd.h>

#define DESCRIPTOR_BYTES_MAX 2048

/*
 * Only ptrace gives the register itself. But glibc tells the kernel of a list that lies within each
 * thread's descriptor, and on x86-64 the descriptor's first and third words point to its start.
 */
uint64_t thread_pointer_of(const struct process *process, pid_t tid)
{
    uint64_t list = 0, words[3];
    size_t size;

    if (syscall(SYS_get_robust_list, tid, &list, &size) != 0 || !list)
        return 0;
    for (uint64_t start = list; list - start < DESCRIPTOR_BYTES_MAX; start -= sizeof *words) {
        if (!process_read(process, start, words, sizeof words))
            return 0;
        if (words[0] == start && words[2] == start)
            return start;
    }
    return 0;
}
