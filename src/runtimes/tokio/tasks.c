/*
 * A scheduler owns its tasks in linked lists, whose layout differs with each build. So this follows
 * every word that could be a link, and keeps what proves to be a task of that scheduler.
 */
#include "runtimes/tokio/tasks.h"

#include <stdlib.h>
#include <sys/param.h>

#include "target/proc/thread_ids.h"
#include "target/proc/tls.h"

#define WORD 8
#define REFERENCES_MAX (1 << 24)
/* How many words of each structure are searched for links. */
#define CONTEXT_WORDS 32
#define HANDLE_WORDS 256
#define TRAILER_WORDS 6
#define STACK_TOP_WORDS 8192
#define SHARD_WORDS 3
#define SHARDS_MAX 65536

struct task {
    uint64_t id, state, scheduler;
    uint64_t group; /* its key */
    const struct tokio_type *type;
};

struct thread {
    uint64_t tid, pointer, locals;
    uint64_t id; /* of its current task, which may be the worker itself */
    bool has_scheduler, has_fiber;
};

struct crawl {
    const struct runtime *runtime;
    const struct tokio_program *program;
    struct listing *listing;
    VEC(struct thread) threads;
    struct intern handles, tasks;
    VEC(uint64_t) links;
    bool is_stopped;
};

static bool may_be_pointer(uint64_t word)
{
    return word % WORD == 0 && word >= PAGE_BYTES && word >> USER_ADDRESS_BITS == 0;
}

/* Leaves `words` as they are from the first page that cannot be read. */
static void read_words(const struct process *process, uint64_t address, uint64_t *words,
                       size_t count)
{
    for (size_t done = 0, part; done < count; done += part) {
        part = MIN(count - done, (PAGE_BYTES - (address + done * WORD) % PAGE_BYTES) / WORD);
        if (!part || !process_read(process, address + done * WORD, words + done, part * WORD))
            return;
    }
}

/* False for a finished task too. An allocator leaves no plausible state in a freed one. */
static bool read_task(const struct crawl *crawl, uint64_t address, struct task *task)
{
    const struct process *process = crawl->runtime->process;
    const struct tokio_config *config = &crawl->runtime->config.tokio;
    struct tokio_header header;

    if (!may_be_pointer(address) || !process_read(process, address, &header, sizeof header))
        return false;
    task->state = header.state;
    task->type = tokio_type_at(crawl->program, header.vtable - crawl->runtime->module->bias);
    if (!task->type || header.state & TOKIO_COMPLETE ||
        header.state / TOKIO_REFERENCE - 1 >= REFERENCES_MAX)
        return false;
    task->id = process_read_word(process, address + task->type->vtable.offsets.id);
    task->scheduler = process_read_word(process, address + task->type->vtable.offsets.scheduler);
    task->group = task->type->boxed ? process_read_word(process, address + task->type->boxed) : 0;
    if (task->group < config->first_constant || task->group > config->last_constant)
        task->group = header.vtable;
    return true;
}

static enum phase phase_of(const struct task *task)
{
    if (task->state & TOKIO_RUNNING)
        return PHASE_CPU;
    return task->state & TOKIO_NOTIFIED ? PHASE_QUEUED : PHASE_OTHER;
}

bool tokio_tasks_phase(const struct runtime *runtime, const struct tokio_program *program,
                       uint64_t id, uint64_t header, enum phase *phase)
{
    const struct crawl crawl = {.runtime = runtime, .program = program};
    struct task task;

    *phase = read_task(&crawl, header, &task) && task.id == id ? phase_of(&task) : PHASE_NONE;
    return header != 0;
}

static void add_fiber(struct crawl *crawl, const struct task *task)
{
    struct listed_fiber fiber = {
        .id = task->id,
        .phase = phase_of(task),
        .name_address = task->group,
        .stack_status = task->state & TOKIO_RUNNING ? STACK_RUNNING : STACK_COMPLETE,
    };

    for (size_t i = 0; fiber.phase == PHASE_CPU && i < crawl->threads.count; i++) {
        if (crawl->threads.items[i].id == task->id) {
            crawl->threads.items[i].has_fiber = true;
            fiber.worker_tid = crawl->threads.items[i].tid;
        }
    }
    crawl->listing->add_fiber(crawl->listing, &fiber);
}

/* Queues the words at `address`. */
static void add_links(struct crawl *crawl, uint64_t address, size_t count)
{
    AUTO_FREE uint64_t *words = xcalloc(count, WORD);

    read_words(crawl->runtime->process, address, words, count);
    for (size_t i = 0; i < count; i++) {
        if (may_be_pointer(words[i]))
            *vec_push(&crawl->links) = words[i];
    }
}

static void follow_links(struct crawl *crawl, uint64_t handle)
{
    struct task task;

    for (size_t steps = 0; crawl->links.count && !crawl->is_stopped; steps++) {
        uint64_t address = crawl->links.items[--crawl->links.count];

        crawl->is_stopped = steps % 256 == 0 && crawl->listing->must_stop(crawl->listing);
        if (intern_has_address(&crawl->tasks, address) || !read_task(crawl, address, &task) ||
            task.scheduler != handle || TOKIO_IS_BLOCKING(task.type->vtable.offsets))
            continue;
        intern_add_address(&crawl->tasks, address);
        add_links(crawl, address + task.type->vtable.trailer, TRAILER_WORDS);
        add_fiber(crawl, &task);
    }
}

/* OwnedTasks is one list, or from 1.35 a slice of them whose length is a power of two. */
static void search_handle(struct crawl *crawl, uint64_t handle)
{
    uint64_t words[HANDLE_WORDS] = {0};

    add_links(crawl, handle, HANDLE_WORDS);
    follow_links(crawl, handle);
    read_words(crawl->runtime->process, handle, words, HANDLE_WORDS);
    for (size_t i = 0; i + 1 < HANDLE_WORDS && !crawl->is_stopped; i++) {
        uint64_t length = words[i + 1];

        if (may_be_pointer(words[i]) && length && length <= SHARDS_MAX && powerof2(length)) {
            add_links(crawl, words[i], length * SHARD_WORDS);
            follow_links(crawl, handle);
        }
    }
}

/* The thread's Context holds its runtime's handle, near the id. */
static void search_context(struct crawl *crawl, const struct thread *thread)
{
    uint64_t words[CONTEXT_WORDS] = {0};

    read_words(crawl->runtime->process,
               thread->locals + crawl->runtime->config.tokio.id_tls - sizeof words / 2, words,
               CONTEXT_WORDS);
    for (size_t i = 0; i < CONTEXT_WORDS && !crawl->is_stopped; i++) {
        if (may_be_pointer(words[i]) && intern_add_address(&crawl->handles, words[i]))
            search_handle(crawl, words[i]);
    }
}

/* No list has the blocking pool's tasks. But they run in the outermost frames of their threads, and
 * glibc puts a thread's stack just below its thread pointer. */
static void search_stack(struct crawl *crawl, const struct thread *thread)
{
    const size_t page_words = PAGE_BYTES / WORD;
    struct task task;

    for (size_t depth = page_words; depth <= STACK_TOP_WORDS; depth += page_words) {
        crawl->links.count = 0;
        add_links(crawl, thread->pointer - depth * WORD, page_words);
        vec_each (link, &crawl->links) {
            if (!read_task(crawl, *link, &task) || task.id != thread->id ||
                !(task.state & TOKIO_RUNNING))
                continue;
            if (!task.type->is_worker && intern_add_address(&crawl->tasks, *link))
                add_fiber(crawl, &task);
            return;
        }
    }
}

/* Finds the threads that have Tokio's thread-locals. False if no thread pointer can be read. */
static bool find_threads(struct crawl *crawl)
{
    const struct process *process = crawl->runtime->process;
    const struct tokio_config *config = &crawl->runtime->config.tokio;
    AUTO_FREE thread_ids ids = thread_ids_read(process->pid);
    bool has_pointers = false;

    vec_each (id, &ids) {
        struct thread thread = {id->inner_tid, .pointer = thread_pointer_of(process, id->tid)};
        uint64_t base = thread.pointer ? tls_read_base(process, &config->slot, thread.pointer) : 0;

        has_pointers |= thread.pointer != 0;
        thread.locals = TOKIO_LOCALS(config, base);
        if (!thread.locals)
            continue;
        if (!config->has_id_tls ||
            process_read_word(process, thread.locals + config->has_id_tls) == 1)
            thread.id = process_read_word(process, thread.locals + config->id_tls);
        for (size_t i = 0; i < TOKIO_SCHEDULERS_MAX && config->schedulers[i].schedule; i++)
            thread.has_scheduler |=
                process_read_word(process, thread.locals + config->schedulers[i].context_tls) != 0;
        *vec_push(&crawl->threads) = thread;
    }
    return has_pointers;
}

int tokio_tasks_list(const struct runtime *runtime, const struct tokio_program *program,
                     struct listing *listing)
{
    struct crawl crawl = {.runtime = runtime, .program = program, .listing = listing};
    bool has_threads = find_threads(&crawl), has_workers = false;

    vec_each (thread, &crawl.threads)
        search_context(&crawl, thread);
    vec_each (thread, &crawl.threads) {
        if (thread->id && !thread->has_fiber && !crawl.is_stopped)
            search_stack(&crawl, thread);
        has_workers |= thread->id || thread->has_scheduler;
        if (thread->id || thread->has_scheduler)
            listing->add_worker(
                listing, &(struct listed_worker){.tid = thread->tid,
                                                 .fiber = thread->has_fiber ? thread->id : 0});
    }
    if (crawl.is_stopped)
        listing->omission = "Reading was cut short, so tasks are missing.";
    else if (!intern_count(&crawl.tasks) && !has_workers)
        listing->omission =
            "No thread is in a runtime now, so any tasks that it has cannot be found.";
    else if (elf_find_text(program->image.file, "/src/task/local.rs"))
        listing->omission =
            "The tasks of a LocalSet cannot be listed, and this program can make one.";

    listing->unread_fibers = listing->omission ? LISTED_UNKNOWN : 0;
    free(crawl.threads.items);
    free(crawl.links.items);
    intern_clear(&crawl.handles);
    intern_clear(&crawl.tasks);
    return has_threads ? 0 : LISTING_UNAVAILABLE;
}
