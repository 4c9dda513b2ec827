#include "capture/kernel/parallel_load.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/compare.h"
#include "base/priority.h"
#include "base/threads.h"
#include "base/verbose.h"
#include "capture/kernel/host.h"
#include "capture/kernel/kernel_types.h"

#define THREADS_MAX 5
#define LOG_BYTES ((1 << 24) - 1)

/* libbpf would parse the kernel's BTF for a BPF_PROG_TYPE_TRACING, so it is told this instead. */
#define TRACING_STAND_IN BPF_PROG_TYPE_RAW_TRACEPOINT

/* One BPF_PROG_LOAD. */
struct load_job {
    struct bpf_program *program;
    struct bpf_prog_load_opts options;
    struct bpf_insn *instructions;
    size_t count;
    int fd; /* or a negative errno */
};

static _Thread_local struct queue {
    VEC(struct load_job *) jobs;
    atomic_size_t next;
} queue;

static void *verify(void *argument)
{
    struct load_job *job = argument;
    enum bpf_prog_type type = bpf_program__type(job->program);
    const char *name = bpf_program__name(job->program);
    AUTO_FREE char *log = getenv("FIBERPROF_DEBUG") ? xcalloc(1, LOG_BYTES) : NULL;
    struct bpf_prog_info info = {0};

    job->options.log_buf = log;
    job->options.log_size = log ? LOG_BYTES : 0;
    job->fd = bpf_prog_load(type == TRACING_STAND_IN ? BPF_PROG_TYPE_TRACING : type, name,
                            "Dual MIT/GPL", job->instructions, job->count, &job->options);
    if (job->fd < 0 && log)
        fprintf(stderr, "%s: %s\n%s", name, strerror(-job->fd), log);
    if (verbose_is_on() && bpf_obj_get_info_by_fd(job->fd, &info, &(__u32){sizeof info}) == 0)
        verbose("loaded %s: %zu instructions, %u verified", name, job->count, info.verified_insns);
    return NULL;
}

static void *verify_queued(void *argument)
{
    struct queue *shared = argument;

    for (size_t i; (i = shared->next++) < shared->jobs.count;)
        verify(shared->jobs.items[i]);
    return NULL;
}

static int longest_first(const void *left, const void *right)
{
    return COMPARE((*(struct load_job *const *)right)->count,
                   (*(struct load_job *const *)left)->count);
}

/* On a thread for each CPU, this one included. */
static void verify_all(void)
{
    pthread_t threads[THREADS_MAX] = {0};

    qsort(queue.jobs.items, queue.jobs.count, sizeof *queue.jobs.items, longest_first);
    for (long i = 1; i < MIN(sysconf(_SC_NPROCESSORS_ONLN), THREADS_MAX); i++)
        threads_start(&threads[i], verify_queued, &queue);
    verify_queued(&queue);
    for (int i = 1; i < THREADS_MAX; i++) {
        priority_raise_thread(threads[i]);
        threads_join(&threads[i]);
    }
}

/* Points libbpf's descriptor of the stand-in at the real program, and frees the job. */
static int finish(struct load_job *job)
{
    int result = job->fd < 0                                                   ? job->fd
                 : dup3(job->fd, bpf_program__fd(job->program), O_CLOEXEC) < 0 ? -errno
                                                                               : 0;
    close(job->fd);
    free(job->instructions);
    free(job);
    return result;
}

/* libbpf calls this just before it loads a program, and is left with a trivial stand-in to load. */
static int take_program(struct bpf_program *program, struct bpf_prog_load_opts *options, long flags)
{
    struct load_job *job = *vec_push(&queue.jobs) = xcalloc(1, sizeof *job);
    size_t count = bpf_program__insn_cnt(program);

    *job = (struct load_job){program, .instructions = xcalloc(count, sizeof *job->instructions),
                             count, .fd = -EAGAIN};
    memcpy(job->instructions, bpf_program__insns(program), count * sizeof *job->instructions);
    /* The libbpf that we run with may have more options than the one that we were built with. */
    memcpy(&job->options, options, MIN(options->sz, sizeof *options));
    job->options.sz = sizeof *options;
    job->options.prog_flags |= flags;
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
        {"tp_btf+", TRACING_STAND_IN, BPF_TRACE_RAW_TP, 0},
        {"iter+", TRACING_STAND_IN, BPF_TRACE_ITER, 0},
        {"iter.s+", TRACING_STAND_IN, BPF_TRACE_ITER, BPF_F_SLEEPABLE},
    };

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .cookie = kinds[i].flags,
                    .prog_prepare_load_fn = take_program);

        libbpf_register_prog_handler(kinds[i].section, kinds[i].type, kinds[i].attach_type,
                                     &handler);
    }
}

int parallel_open(struct parallel_load *load, const void *elf, size_t size, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct bpf_program *program;

    pthread_once(&once, register_handlers);
    load->types_fd = memfd_create("btf", MFD_CLOEXEC);

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", load->types_fd);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name, .btf_custom_path = path);
    load->object = load->types_fd < 0 ? NULL : bpf_object__open_mem(elf, size, &options);
    if (!load->object)
        return -errno;
    bpf_object__for_each_program(program, load->object) bpf_program__set_autoload(program, false);
    return 0;
}

/* The number in `hooks` of what the kernel's BTF calls the program's hook: a tracepoint is a
 * typedef there, and an iterator a function. */
static uint32_t hook_of(struct intern *hooks, const struct bpf_program *program)
{
    const char *hook = strchr(bpf_program__section_name(program), '/');
    bool is_iterator = bpf_program__expected_attach_type(program) == BPF_TRACE_ITER;
    AUTO_FREE char *name =
        xasprintf("%s_%s", is_iterator ? "bpf_iter" : "btf_trace", hook ? hook + 1 : "");

    return intern_add(hooks, name, strlen(name));
}

int parallel_load(struct parallel_load *load, int result)
{
    AUTO_FREE uint32_t *hook_ids = NULL;
    struct intern hooks = {0};
    struct bpf_program *program;

    if (result == 0) {
        bpf_object__for_each_program(program, load->object) hook_of(&hooks, program);
        hook_ids = xcalloc(intern_count(&hooks), sizeof *hook_ids);
        result =
            kernel_types_extract(bpf_object__btf(load->object), load->types_fd, &hooks, hook_ids);
    }
    result = result ?: bpf_object__load(load->object);
    if (result == 0) {
        vec_each (job, &queue.jobs)
            (*job)->options.attach_btf_id = hook_ids[hook_of(&hooks, (*job)->program)];
        verify_all();
    }
    close(load->types_fd);
    intern_clear(&hooks);
    vec_each (job, &queue.jobs) {
        int own_result = finish(*job);

        result = result ?: own_result;
    }
    free(queue.jobs.items);
    queue = (struct queue){0};
    return result;
}
