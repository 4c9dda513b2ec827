#include "capture/kernel/parallel_load.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/priority.h"
#include "base/threads.h"
#include "base/verbose.h"
#include "capture/kernel/host.h"

/* One BPF_PROG_LOAD, of instructions that libbpf has linked and relocated. */
struct job {
    struct bpf_program *program;
    struct bpf_prog_load_opts options;
    struct bpf_insn *instructions;
    size_t count;
    pthread_t thread;
    int fd; /* or a negative errno */
};

static _Thread_local VEC(struct job *) jobs;

static void *verify(void *argument)
{
    struct job *job = argument;
    const char *name = bpf_program__name(job->program);
    struct bpf_prog_info info = {0};

    priority_raise();
    job->fd = bpf_prog_load(bpf_program__type(job->program), name, "Dual MIT/GPL",
                            job->instructions, job->count, &job->options);
    if (verbose_is_on() && bpf_obj_get_info_by_fd(job->fd, &info, &(__u32){sizeof info}) == 0)
        verbose("loaded %s: %zu instructions, %u verified", name, job->count, info.verified_insns);
    return NULL;
}

/* libbpf calls this just before it loads a program. It gets a stand-in to load, whose descriptor
 * parallel_load then points at the real one. */
static int start_job(struct bpf_program *program, struct bpf_prog_load_opts *options, long flags)
{
    options->prog_flags |= flags;
    /* libbpf prints the verifier's log only for what it loads itself. */
    if (getenv("FIBERPROF_DEBUG"))
        return 0;

    struct job *job = xcalloc(1, sizeof *job);
    size_t count = bpf_program__insn_cnt(program);

    *job = (struct job){program, .instructions = xcalloc(count, sizeof *job->instructions), count};
    memcpy(&job->options, options, sizeof *options);
    memcpy(job->instructions, bpf_program__insns(program), count * sizeof *job->instructions);
    *vec_push(&jobs) = job;
    job->fd = -EAGAIN;
    if (threads_start(&job->thread, verify, job) != 0)
        job->thread = 0;
    options->func_info = options->line_info = NULL;
    options->func_info_cnt = options->line_info_cnt = 0;
    return bpf_program__set_insns(program, host_return_zero, ARRAY_SIZE(host_return_zero));
}

/* These take the place of libbpf's own handlers for the sections. */
static void register_handlers(void)
{
    static const struct {
        const char *section;
        enum bpf_prog_type type;
        enum bpf_attach_type attach_type;
        long flags;
    } kinds[] = {
        {"uprobe", BPF_PROG_TYPE_KPROBE, 0, 0},
        {"perf_event", BPF_PROG_TYPE_PERF_EVENT, 0, 0},
        {"tp_btf+", BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, 0},
        {"iter+", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, 0},
        {"iter.s+", BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, BPF_F_SLEEPABLE},
    };

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .cookie = kinds[i].flags,
                    .prog_prepare_load_fn = start_job);

        libbpf_register_prog_handler(kinds[i].section, kinds[i].type, kinds[i].attach_type,
                                     &handler);
    }
}

struct bpf_object *parallel_open(const void *elf, size_t size, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    struct bpf_program *program;

    pthread_once(&once, register_handlers);
    struct bpf_object *object = bpf_object__open_mem(elf, size, &options);
    if (!object)
        return NULL;
    bpf_object__for_each_program(program, object) bpf_program__set_autoload(program, false);
    return object;
}

int parallel_load(struct bpf_object *object)
{
    struct bpf_program *program;
    int result = 0;

    bpf_object__for_each_program(program, object)
    {
        const char *hook = strchr(bpf_program__section_name(program), '/');

        if (result == 0 && hook && bpf_program__autoload(program))
            result = bpf_program__set_attach_target(program, 0, hook + 1);
    }
    result = result ?: bpf_object__load(object);
    /* libbpf is done with its copy of the kernel's BTF, several megabytes. */
    malloc_trim(0);
    vec_each (each, &jobs) {
        struct job *job = *each;

        if (job->thread)
            pthread_join(job->thread, NULL);
        if (result == 0 && job->fd < 0)
            result = job->fd;
        if (result == 0 && dup3(job->fd, bpf_program__fd(job->program), O_CLOEXEC) < 0)
            result = -errno;
        close(job->fd);
        free(job->instructions);
        free(job);
    }
    free(jobs.items);
    memset(&jobs, 0, sizeof jobs);
    return result;
}
