/*
 * Preloaded into fiberprof. Its section handlers get a longer struct bpf_prog_load_opts than it was
 * built with, as they do from a later release of libbpf. It says so on standard error.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <stdio.h>

static libbpf_prog_prepare_load_fn_t prepare;

static int prepare_with_more(struct bpf_program *program, struct bpf_prog_load_opts *options,
                             long cookie)
{
    struct {
        struct bpf_prog_load_opts known;
        long added[4];
    } longer = {*options, {0}};
    size_t size = options->sz;

    longer.known.sz = sizeof longer;
    int result = prepare(program, &longer.known, cookie);
    *options = longer.known;
    options->sz = size;
    fputs("lengthened\n", stderr);
    return result;
}

int libbpf_register_prog_handler(const char *section, enum bpf_prog_type type,
                                 enum bpf_attach_type attach_type,
                                 const struct libbpf_prog_handler_opts *options)
{
    __typeof__(&libbpf_register_prog_handler) real = dlsym(RTLD_NEXT, __func__);
    struct libbpf_prog_handler_opts wrapped = *options;

    prepare = options->prog_prepare_load_fn;
    wrapped.prog_prepare_load_fn = prepare_with_more;
    return real(section, type, attach_type, &wrapped);
}
