#include "target/scopes/scopes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "target/proc/maps.h"
#include "target/proc/process.h"
#include "target/proc/procfs.h"
#include "target/proc/thread_ids.h"

#define BOARDS_MAX 32
#define BOARD_BYTES_MAX (4 << 20)
#define BOARD_PATH "/memfd:" FIBERPROF_BOARD_NAME_

#define LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

/* The memfd that a module shares its stacks in. After the stacks come names, each preceded by a
 * byte that the program sets to withdraw it. */
struct board {
    const struct fiberprof_board_ *shared;
    size_t size, stacks_known;
    uint64_t address, inode; /* in the process */
    bool is_mapped;          /* still, in the process: an exec unmaps it */
};

struct stack {
    const struct fiberprof_stack_ *shared;
    const struct board *board;
    uint64_t inner_tid; /* in its own PID namespace, of the thread of `tid` and `has_ended` */
    pid_t tid;
    bool has_ended;
    uint64_t state; /* of `last` */
    struct scope_reading last;
};

struct scopes {
    struct process *process;
    struct board boards[BOARDS_MAX];
    size_t board_count;
    VEC(struct stack) stacks;
    thread_ids threads;
    struct scope_paths paths;
};

static bool read_name(void *context, uint64_t address, char *text,
                      const volatile uint8_t **is_withdrawn)
{
    const struct scopes *scopes = context;

    for (size_t i = 0; i < scopes->board_count; i++) {
        const struct board *board = &scopes->boards[i];
        uint64_t offset = address - board->address;

        if (!board->is_mapped || offset <= sizeof *board->shared || offset >= board->size)
            continue;
        const uint8_t *bytes = (const uint8_t *)board->shared + offset;
        size_t length = MIN(board->size - offset, SCOPE_NAME_BYTES - 1);
        memcpy(text, bytes, length);
        text[length] = '\0';
        *is_withdrawn = bytes - 1;
        return true;
    }
    return process_read_string(scopes->process, address, text, SCOPE_NAME_BYTES);
}

struct scopes *scopes_open(pid_t pid, struct error *error)
{
    struct process *process = process_open(pid, error);

    if (!process)
        return NULL;
    struct scopes *scopes = xcalloc(1, sizeof *scopes);
    scopes->process = process;
    scopes->paths = (struct scope_paths){.read_name = read_name, .context = scopes};
    if (scopes_refresh(scopes, error) == 0)
        return scopes;
    scopes_close(scopes);
    return NULL;
}

void scopes_close(struct scopes *scopes)
{
    if (!scopes)
        return;
    for (size_t i = 0; i < scopes->board_count; i++)
        munmap((void *)scopes->boards[i].shared, scopes->boards[i].size);
    scope_paths_free(&scopes->paths);
    free(scopes->stacks.items);
    free(scopes->threads.items);
    process_close(scopes->process);
    free(scopes);
}

/* A file that could shrink, or that is of huge pages, would let its owner send us SIGBUS. */
static size_t safe_size(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) < 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) < 0)
        return 0;
    return status.st_size >= (off_t)sizeof(struct fiberprof_board_) &&
                   status.st_size <= BOARD_BYTES_MAX
               ? status.st_size
               : 0;
}

struct search {
    struct scopes *scopes;
    int dir;
    bool is_refused;
    uint64_t unknown_format;
};

static void map_board(struct search *search, const struct code_mapping *mapping)
{
    struct scopes *scopes = search->scopes;
    AUTO_CLOSE int fd = maps_open_shared(search->dir, mapping);

    if (fd < 0) {
        search->is_refused |= errno == EPERM || errno == EACCES;
        return;
    }
    size_t size = safe_size(fd);
    struct fiberprof_board_ *shared =
        size ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (shared == MAP_FAILED)
        return;

    uint64_t format = LOAD(shared->format);
    if (format == FIBERPROF_BOARD_FORMAT_) {
        scopes->boards[scopes->board_count++] =
            (struct board){shared, size, 0, mapping->start, mapping->file.inode, true};
        return;
    }
    /* 0: it is still being set up. */
    search->unknown_format = MAX(search->unknown_format, format);
    munmap(shared, size);
}

static void add_mapping(const struct code_mapping *mapping, void *context)
{
    struct search *search = context;
    struct scopes *scopes = search->scopes;

    if (mapping->offset || strncmp(mapping->path, BOARD_PATH, strlen(BOARD_PATH)) != 0)
        return;
    for (size_t i = 0; i < scopes->board_count; i++) {
        if (scopes->boards[i].inode == mapping->file.inode) {
            scopes->boards[i].is_mapped = true;
            return;
        }
    }
    if (scopes->board_count < BOARDS_MAX)
        map_board(search, mapping);
}

static void find_thread(const struct scopes *scopes, struct stack *stack)
{
    const struct thread_id *thread = thread_ids_find(&scopes->threads, stack->inner_tid);

    stack->tid = thread ? thread->tid : 0;
}

/* A thread can end inside a scope. Listing threads is slow, so it is done only if a stack has an
 * open scope and has not changed, or its thread is new to us. */
static void check_threads(struct scopes *scopes)
{
    bool is_listed = false;

    vec_each (stack, &scopes->stacks) {
        bool is_stuck =
            stack->last.outcome == SCOPE_OPEN && LOAD(stack->shared->state) == stack->state;

        if (!stack->inner_tid || stack->has_ended || (stack->tid && !is_stuck))
            continue;
        if (!is_listed) {
            free(scopes->threads.items);
            scopes->threads = thread_ids_read(scopes->process->pid);
            is_listed = true;
        }
        find_thread(scopes, stack);
        stack->has_ended = !stack->tid;
        if (stack->has_ended)
            stack->last = (struct scope_reading){0};
        else
            stack->state = UINT64_MAX; /* so that its path is made anew, with the thread's id */
    }
}

int scopes_refresh(struct scopes *scopes, struct error *error)
{
    struct process *process = scopes->process;
    struct search search = {.scopes = scopes, .dir = procfs_open_live(process->pid)};
    size_t known = scopes->board_count;

    if (search.dir < 0)
        return 0;
    for (size_t i = 0; i < known; i++)
        scopes->boards[i].is_mapped = false;
    if (!process_has_ended(process))
        maps_each(search.dir, 's', add_mapping, &search);
    close(search.dir);
    if (scopes->board_count > known) {
        /* A new board may follow an exec, after which the memory must be opened anew. */
        struct process *fresh = process_open(process->pid, &(struct error){0});

        if (fresh && !process_has_ended(process)) {
            scopes->process = fresh;
            fresh = process;
        }
        process_close(fresh);
        /* So that a thread which ended inside a scope before we came gets no time at all. */
        for (size_t i = 0, count = scopes_count_stacks(scopes); i < count; i++)
            scopes_read_stack(scopes, i);
    }
    check_threads(scopes);
    if (search.is_refused)
        return fail(error, STATUS_HOST,
                    "cannot map the scopes of process %d: that takes CAP_SYS_ADMIN or "
                    "CAP_CHECKPOINT_RESTORE; run with sudo",
                    scopes->process->pid);
    if (search.unknown_format && !scopes->board_count)
        return fail(error, STATUS_FAILED,
                    "the scopes of process %d are in a newer format; upgrade fiberprof",
                    scopes->process->pid);
    return 0;
}

bool scopes_exist(const struct scopes *scopes)
{
    return scopes->board_count > 0;
}

const struct process *scopes_process(const struct scopes *scopes)
{
    return scopes->process;
}

size_t scopes_count_stacks(struct scopes *scopes)
{
    for (size_t i = 0; i < scopes->board_count; i++) {
        struct board *board = &scopes->boards[i];
        uint64_t used = LOAD(board->shared->used);

        while (board->stacks_known < MIN(used, FIBERPROF_SCOPE_STACKS_))
            *vec_push(&scopes->stacks) = (struct stack){
                .shared = &board->shared->stacks[board->stacks_known++], .board = board};
    }
    return scopes->stacks.count;
}

/* False if the stack changed meanwhile. `state` acts as a seqlock: each enter and leave changes it.
 */
static bool copy_names(const struct fiberprof_stack_ *shared, uint64_t state,
                       struct scope_words *words)
{
    uint32_t kept = MIN((uint32_t)state, FIBERPROF_SCOPE_DEPTH_);

    for (uint32_t i = 0; i < kept; i++)
        words->names[i] = LOAD(shared->names[i]);
    words->names[kept] = FIBERPROF_SCOPE_LOST_;
    words->depth = kept + ((uint32_t)state > kept);
    return LOAD(shared->state) == state;
}

struct scope_reading scopes_read_stack(struct scopes *scopes, size_t index)
{
    struct stack *stack = &scopes->stacks.items[index];
    const struct fiberprof_stack_ *shared = stack->shared;
    uint64_t state = LOAD(shared->state);
    bool has_changed = state != stack->state;
    struct scope_words words;

    if (has_changed && (uint32_t)state && !copy_names(shared, state, &words))
        return (struct scope_reading){SCOPE_TORN, true, 0};
    if (!(uint32_t)state || !stack->board->is_mapped || LOAD(shared->ended)) {
        stack->last = (struct scope_reading){0};
    } else if (has_changed) {
        uint64_t inner_tid = LOAD(shared->tid);

        if (inner_tid != stack->inner_tid || stack->has_ended) {
            stack->inner_tid = inner_tid;
            stack->has_ended = false;
            find_thread(scopes, stack);
        }
        words.tid = stack->tid;
        words.label = LOAD(shared->label);
        stack->last.outcome = SCOPE_OPEN;
        stack->last.path = scope_paths_add(&scopes->paths, &words);
    }
    stack->state = state;
    stack->last.has_changed = has_changed;
    return stack->last;
}

bool scopes_has_changed(const struct scopes *scopes, size_t index)
{
    const struct stack *stack = &scopes->stacks.items[index];

    return LOAD(stack->shared->state) != stack->state;
}

void scopes_path(const struct scopes *scopes, uint32_t id, struct scope_path *path)
{
    scope_paths_get(&scopes->paths, id, path);
}

/* From the board's own list, since a name that is open only briefly may be in no sample. */
static void count_withdrawn(const struct board *board, struct scope_errors *errors)
{
    const char *names = (const char *)(board->shared + 1);
    uint64_t used = LOAD(board->shared->name_bytes);
    size_t end = MIN(used, board->size - sizeof *board->shared);

    for (size_t start = 1, length; start < end; start += length + 2) {
        length = strnlen(names + start, end - start);
        if (names[start - 1] && errors->withdrawn++ == 0)
            memcpy(errors->first_withdrawn, names + start, MIN(length, SCOPE_NAME_BYTES - 1));
    }
}

struct scope_errors scopes_errors(const struct scopes *scopes)
{
    struct scope_errors errors = {0};

    vec_each (stack, &scopes->stacks) {
        errors.too_deep += LOAD(stack->shared->too_deep);
        errors.strays += LOAD(stack->shared->strays);
    }
    for (size_t i = 0; i < scopes->board_count; i++) {
        errors.unplaced += LOAD(scopes->boards[i].shared->unplaced);
        count_withdrawn(&scopes->boards[i], &errors);
    }
    return errors;
}
