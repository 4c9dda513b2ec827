/*
 * Preloaded into fiberprof. Each time that it asks about the program named in MISSING_PROGRAM,
 * the kernel seems to have skipped that once more. It says so on standard error.
 */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int bpf_obj_get_info_by_fd(int fd, void *out, unsigned *size)
{
    static unsigned misses;
    int (*real)(int, void *, unsigned *) = dlsym(RTLD_NEXT, __func__);
    int result = real(fd, out, size);
    struct bpf_prog_info *info = out;
    const char *missing = getenv("MISSING_PROGRAM");

    if (result == 0 && *size >= offsetof(struct bpf_prog_info, verified_insns) && missing &&
        strcmp(info->name, missing) == 0) {
        info->recursion_misses += ++misses;
        fputs("missed\n", stderr);
    }
    return result;
}
