#include "target/proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capability.h"
#include "base/clock.h"
#include "base/descriptors.h"
#include "target/proc/pidfd.h"
#include "target/proc/procfs.h"

#define EXEC_WAIT_MS 200
#define OVERFULL "the symbol tables of its files exceed %d MB"

/* Reads give 0 bytes, rather than an error, once exec or exit has done away with the memory. */
bool process_has_execed(const struct process *process)
{
    return pread(process->memory, &(char){0}, 1, 0) == 0;
}

static int follow_memory(struct process *process, int dir)
{
    if (process->memory >= 0 && !process_has_execed(process))
        return 0;

    int memory = openat(dir, "mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return -errno;
    descriptor_close_at(&process->memory);
    process->memory = memory;
    return 0;
}

size_t process_scan_modules(struct process *process)
{
    size_t before = process->modules.count;
    bool was_overfull = process->modules.is_overfull;
    AUTO_CLOSE int dir = procfs_open_live(process->pid);

    if (dir < 0)
        return 0;

    /* If the pidfd's process still lives, `dir` is not that of another with the same pid. AT_ENTRY
     * is 0 until exec has mapped the program. */
    uint64_t entry = process_has_ended(process) ? 0 : procfs_auxiliary(dir, AT_ENTRY);

    if (entry && follow_memory(process, dir) == 0)
        modules_scan(&process->modules, dir, entry);
    if (before && !was_overfull && process->modules.is_overfull)
        notice("further libraries of process %d are not read: " OVERFULL, process->pid,
               MODULES_TABLE_MB_MAX);
    if (before < MODULES_MAX && process->modules.count == MODULES_MAX)
        notice("further libraries of process %d are not read: it has loaded %d", process->pid,
               MODULES_MAX);
    return process->modules.count - before;
}

static int refuse_access(pid_t pid, struct error *error)
{
    bool may_read = capability_is_ours(CAP_DAC_READ_SEARCH) || capability_is_ours(CAP_DAC_OVERRIDE);
    const char *missing = !capability_is_ours(CAP_SYS_PTRACE) ? "CAP_SYS_PTRACE"
                          : !may_read                         ? "CAP_DAC_READ_SEARCH"
                                                              : NULL;

    if (!missing)
        return fail(error, STATUS_HOST,
                    "cannot read process %d: a security policy forbids it, or it is outside our "
                    "user namespace; run on the host, unconfined",
                    pid);
    if (geteuid() == 0)
        return fail(error, STATUS_HOST,
                    "cannot read process %d, even as root: %s is missing; in a container, add that "
                    "capability",
                    pid, missing);
    return fail(error, STATUS_HOST, "cannot read process %d: missing %s; run with sudo", pid,
                missing);
}

static int refuse(pid_t pid, int cause, struct error *error)
{
    if (cause == ESRCH || cause == ENOENT)
        return fail(error, STATUS_NO_PROCESS,
                    "no such process: %d is not running; check the id with ps", pid);
    if (cause == EACCES || cause == EPERM)
        return refuse_access(pid, error);
    if (cause == ENOSYS)
        return fail(error, STATUS_HOST,
                    "cannot watch process %d: pidfd_open is missing; use a newer kernel, or allow "
                    "that call in the container's seccomp profile",
                    pid);
    return fail(error, STATUS_FAILED, "cannot open process %d: %s", pid, strerror(cause));
}

static int open_pidfd(struct process *process, struct error *error)
{
    process->pidfd = pidfd_for(process->pid);
    if (process->pidfd >= 0)
        return 0;

    int cause = errno;
    pid_t owner = (pid_t)procfs_status(process->pid, "Tgid:", -ESRCH);
    if (owner > 0 && owner != process->pid)
        return fail(error, STATUS_NO_PROCESS,
                    "no such process: %d is a thread of process %d; use -p %d", process->pid, owner,
                    owner);
    return refuse(process->pid, cause == EINVAL ? ESRCH : cause, error);
}

static int check_program(struct process *process, int dir, struct error *error)
{
    char ident[EI_NIDENT] = "";

    if (procfs_is_kernel_thread(dir))
        return fail(error, STATUS_NO_RUNTIME,
                    "%d (%s) is a kernel thread, which runs no fibers; choose a user process",
                    process->pid, process->command);

    int result = follow_memory(process, dir);
    if (result < 0)
        return refuse(process->pid, -result, error);

    procfs_read(dir, "exe", ident, sizeof ident);
    if (ident[EI_CLASS] == ELFCLASS32)
        return fail(error, STATUS_NO_RUNTIME,
                    "process %d (%s) is a 32-bit program, which is not supported; build it for "
                    "64 bits",
                    process->pid, process->command);
    return 0;
}

static int open_parts(struct process *process, struct error *error)
{
    if (descriptors_check_room(error) < 0)
        return -1;
    if (!procfs_is_ours())
        return fail(error, STATUS_HOST,
                    "cannot read process %d: /proc is not that of this PID namespace; mount it "
                    "anew, as unshare --mount-proc does",
                    process->pid);
    if (open_pidfd(process, error))
        return -1;
    procfs_command(process->pid, process->command, sizeof process->command);

    AUTO_CLOSE int dir = procfs_open_live(process->pid);
    if (dir < 0)
        return refuse(process->pid, -dir, error);
    if (check_program(process, dir, error))
        return -1;

    /* A process caught in the middle of exec has nothing mapped yet. */
    struct pollfd ended = {.fd = process->pidfd, .events = POLLIN};
    for (int waited_ms = 0; waited_ms < EXEC_WAIT_MS; waited_ms += 10) {
        size_t count = process_scan_modules(process);

        if (process->modules.is_overfull)
            return fail(error, STATUS_NO_RUNTIME,
                        "cannot read process %d (%s): " OVERFULL "; strip them", process->pid,
                        process->command, MODULES_TABLE_MB_MAX);
        if (count)
            return descriptors_check_room(error);
        if (poll(&ended, 1, 10) > 0)
            return refuse(process->pid, ESRCH, error);
    }
    if (geteuid() != 0)
        return fail(error, STATUS_HOST,
                    "cannot open the files of process %d: missing CAP_SYS_ADMIN; run with sudo",
                    process->pid);
    return fail(error, STATUS_NO_RUNTIME,
                "process %d (%s) runs no code from an ELF file that can be read; is it packed?",
                process->pid, process->command);
}

struct process *process_open(pid_t pid, struct error *error)
{
    struct process *process = xcalloc(1, sizeof *process);

    *process = (struct process){.pid = pid, .pidfd = -1, .memory = -1};
    if (open_parts(process, error)) {
        process_close(process);
        return NULL;
    }
    return process;
}

void process_close(struct process *process)
{
    if (!process)
        return;
    modules_close(&process->modules);
    descriptor_close_at(&process->pidfd);
    descriptor_close_at(&process->memory);
    free(process);
}

const struct module *process_module_at(const struct process *process, uint64_t address)
{
    return modules_at(&process->modules, address);
}

const struct module *process_executable(const struct process *process)
{
    for (size_t i = process->modules.count; i-- > 0;) {
        if (process->modules.items[i]->is_executable)
            return process->modules.items[i];
    }
    return NULL;
}

bool process_has_ended(const struct process *process)
{
    return pidfd_has_ended(process->pidfd);
}

bool process_is_exiting(const struct process *process)
{
    return process_has_ended(process) || !procfs_has_live_thread(process->pid);
}

bool process_has_lost_main_thread(const struct process *process)
{
    char path[32], first;

    snprintf(path, sizeof path, "/proc/%d/exe", process->pid);
    if (readlink(path, &first, 1) >= 0 || errno != ENOENT)
        return false;
    return procfs_has_live_thread(process->pid);
}

bool process_read(const struct process *process, uint64_t address, void *out, size_t size)
{
    return pread(process->memory, out, size, (off_t)address) == (ssize_t)size;
}

uint64_t process_read_word(const struct process *process, uint64_t address)
{
    uint64_t word;

    return process_read(process, address, &word, sizeof word) ? word : 0;
}

/* Reads from the module's file, but not from a writable segment, which may have changed in memory.
 */
static ssize_t read_constant(const struct process *process, uint64_t address, void *out,
                             size_t size)
{
    const struct module *module = process_module_at(process, address);
    const Elf64_Phdr *load = module ? elf_file_load_at(module->elf, address - module->bias) : NULL;

    if (!load || (load->p_flags & PF_W))
        return -1;

    size = MIN(size, load->p_vaddr + load->p_filesz - (address - module->bias));
    return elf_file_read(module->elf, address - module->bias, out, size) ? (ssize_t)size : -1;
}

bool process_read_string(const struct process *process, uint64_t address, char *out, size_t size)
{
    if (size == 0)
        return false;

    /* A page at a time, so that no page beyond the string's end is brought in. */
    for (size_t used = 0; used < size - 1;) {
        size_t wanted = MIN(PAGE_BYTES - (address + used) % PAGE_BYTES, size - 1 - used);
        ssize_t got = pread(process->memory, out + used, wanted, (off_t)(address + used));
        if (got <= 0)
            got = read_constant(process, address + used, out + used, wanted);
        if (got <= 0) {
            out[0] = '\0';
            return false;
        }
        if (memchr(out + used, '\0', got))
            break;
        used += got;
    }
    out[size - 1] = '\0';
    return true;
}

int64_t process_cpu_ns(const struct process *process)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(process->pid, &clock) || clock_gettime(clock, &time))
        return -1;
    /* Signal 0 is never delivered. It tells whether the id still meant this process. */
    if (syscall(SYS_pidfd_send_signal, process->pidfd, 0, NULL, 0) && errno == ESRCH)
        return -1;
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}
