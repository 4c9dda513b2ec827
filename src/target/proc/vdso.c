#include "target/proc/vdso.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "target/proc/procfs.h"

/* Every 64-bit process has the same image, so ours stands in for the target's. */
struct module *vdso_open(const struct process *process)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    AUTO_CLOSE int dir = procfs_open_live(process->pid);
    uint64_t start = dir < 0 ? 0 : procfs_auxiliary(dir, AT_SYSINFO_EHDR);

    if (!image || !start)
        return NULL;

    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (write(fd, image, size) != (ssize_t)size) {
        descriptor_close_at(&fd);
        return NULL;
    }

    struct elf_file *elf = elf_file_open(fd);
    if (!elf)
        return NULL;

    struct module *vdso = xcalloc(1, sizeof *vdso);
    *vdso =
        (struct module){xstrdup("[vdso]"), elf, .bias = start, .start = start, .end = start + size};
    return vdso;
}

const struct module *vdso_or_module_at(const struct module *vdso, const struct process *process,
                                       uint64_t address)
{
    if (vdso && address >= vdso->start && address < vdso->end)
        return vdso;
    return process_module_at(process, address);
}
