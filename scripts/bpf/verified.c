/* Loads each BPF object that it is given, attaches nothing, and prints how many instructions the
 * verifier went through for each program. Fails if an object does not load. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>

#include "bpf/abi/globals.h"

static int print_object(const char *path)
{
    const struct load_options everything = {true, true, true, true, ~0U, ~0U, {0}};
    struct bpf_object *object = bpf_object__open(path);
    struct bpf_program *program;

    if (!object)
        return -1;
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.options"), &everything,
                               sizeof everything);

    int result = bpf_object__load(object);
    bpf_object__for_each_program(program, object)
    {
        struct bpf_prog_info info = {0};

        if (result == 0 &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(__u32){sizeof info}) == 0)
            printf("%s %s %u\n", basename(path), bpf_program__name(program), info.verified_insns);
    }
    bpf_object__close(object);
    return result;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (print_object(argv[i]) < 0)
            return 1;
    }
    return 0;
}
