#include "capture/kernel/misses.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

uint64_t misses_count(const struct bpf_object *object, const struct bpf_program *ignored)
{
    struct bpf_program *program;
    uint64_t count = 0;

    bpf_object__for_each_program(program, object)
    {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;

        if (program != ignored && bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            count += info.recursion_misses;
    }
    return count;
}
