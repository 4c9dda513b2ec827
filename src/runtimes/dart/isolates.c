#include "runtimes/dart/isolates.h"

#include <string.h>

#include "runtimes/dart/layout.h"
#include "target/proc/thread_ids.h"
#include "target/proc/tls.h"

/* Where a link or an anchor is looked for. */
#define LINK_OFFSET_MAX 64
#define ANCHOR_OFFSET_MAX 1024
#define GROUPS_TRIED_MAX 8

#define LINKS_MAX (1 << 20)
#define WORKER_NAME "DartWorker"

/* An IntrusiveDListEntry, and also a list's anchor, which closes the ring. */
struct link {
    uint64_t next, previous;
};

struct running {
    uint64_t isolate, tid;
};

typedef VEC(struct running) running_isolates;

static uint64_t word_at(const struct dart_lists *lists, uint64_t address)
{
    return process_read_word(lists->runtime->process, address);
}

/* The link after this one, if that points back; otherwise 0. */
static uint64_t next_link(const struct dart_lists *lists, uint64_t link)
{
    uint64_t next = word_at(lists, link + offsetof(struct link, next));

    return next && word_at(lists, next + offsetof(struct link, previous)) == link ? next : 0;
}

/* No code that we can find shows these offsets. They are the only ones with which a ring in the
 * group leads to something that points back to the group. */
static bool find_offsets(struct dart_lists *lists, uint64_t group_link)
{
    for (uint32_t at = sizeof(struct link); at < ANCHOR_OFFSET_MAX; at += 8) {
        uint64_t member = next_link(lists, group_link + at);

        for (uint32_t link = 0; member && member != group_link + at && link < LINK_OFFSET_MAX;
             link += 8) {
            uint64_t group = word_at(lists, member - link + lists->isolate_group);

            if (group_link - group >= LINK_OFFSET_MAX)
                continue;
            lists->isolate_link = link;
            lists->group_link = group_link - group;
            lists->group_isolates = lists->group_link + at;
            return true;
        }
    }
    return false;
}

static bool find_lists(struct dart_lists *lists)
{
    if (!lists->has_read_code)
        dart_lists_read_code(lists);
    for (size_t i = 0; i < ARRAY_SIZE(lists->candidates) && lists->candidates[i] &&
                       lists->isolate_group && !lists->is_known;
         i++) {
        uint64_t anchor = word_at(lists, lists->candidates[i]), link = anchor;

        lists->groups = lists->candidates[i];
        for (int tried = 0; tried < GROUPS_TRIED_MAX && !lists->is_known; tried++) {
            link = next_link(lists, link);
            if (!link || link == anchor)
                break;
            lists->is_known = find_offsets(lists, link);
        }
    }
    return lists->is_known;
}

static enum phase phase_of(const struct dart_lists *lists, uint64_t isolate)
{
    const struct dart_config *config = &lists->runtime->config.dart;

    if (word_at(lists, isolate + config->isolate_thread))
        return PHASE_CPU;

    uint64_t handler =
        config->handler_has_task ? word_at(lists, isolate + config->isolate_handler) : 0;
    bool has_task = handler && (uint8_t)word_at(lists, handler + config->handler_has_task) == 1;

    return has_task ? PHASE_QUEUED : PHASE_OTHER;
}

bool dart_isolates_phase(struct dart_lists *lists, uint64_t port, uint64_t isolate,
                         enum phase *phase)
{
    if (!isolate || !find_lists(lists))
        return false;

    /* Freed memory may still hold the port, but is in no list. */
    bool is_live = word_at(lists, isolate + lists->runtime->config.dart.isolate_port) == port &&
                   next_link(lists, isolate + lists->isolate_link);
    *phase = is_live ? phase_of(lists, isolate) : PHASE_NONE;
    return true;
}

static running_isolates list_workers(const struct dart_lists *lists, struct listing *listing)
{
    const struct process *process = lists->runtime->process;
    const struct dart_config *config = &lists->runtime->config.dart;
    AUTO_FREE thread_ids threads = thread_ids_read(process->pid);
    running_isolates running = {0};

    vec_each (thread, &threads) {
        struct listed_worker worker = {.tid = thread->inner_tid};
        uint64_t tls = thread_pointer_of(process, thread->tid);
        uint64_t current = tls ? word_at(lists, tls + config->tls_offset) : 0;
        uint64_t isolate = current ? word_at(lists, current + config->thread_owner) : 0;

        listing->lacks_workers |= !tls;
        if (isolate && word_at(lists, isolate + config->isolate_thread) == current) {
            worker.fiber = word_at(lists, isolate + config->isolate_port);
            *vec_push(&running) = (struct running){isolate, worker.tid};
        }
        if (tls && (worker.fiber || strcmp(thread->name, WORKER_NAME) == 0))
            listing->add_worker(listing, &worker);
    }
    return running;
}

static void list_isolate(const struct dart_lists *lists, const running_isolates *running,
                         uint64_t isolate, struct listing *listing)
{
    const struct dart_config *config = &lists->runtime->config.dart;
    struct listed_fiber fiber = {
        .id = word_at(lists, isolate + config->isolate_port),
        .phase = phase_of(lists, isolate),
        .name_address = word_at(lists, isolate + config->isolate_name),
        .stack_status = STACK_COMPLETE,
    };

    if (fiber.phase == PHASE_CPU) {
        fiber.stack_status = STACK_RUNNING;
        vec_each (seen, running) {
            if (seen->isolate == isolate)
                fiber.worker_tid = seen->tid;
        }
    } else if (fiber.phase == PHASE_OTHER) {
        fiber.reason = "message";
    }
    if (fiber.id)
        listing->add_fiber(listing, &fiber);
}

/* Steps `link` round a ring. If that breaks off, nothing tells how long the rest was. */
static bool advance(const struct dart_lists *lists, uint64_t anchor, uint64_t *link, size_t *steps,
                    struct listing *listing)
{
    bool may_go_on = ++*steps <= LINKS_MAX && !listing->must_stop(listing);

    *link = may_go_on ? next_link(lists, *link) : 0;
    if (!*link)
        listing->unread_fibers = LISTED_UNKNOWN;
    return *link && *link != anchor;
}

bool dart_isolates_list(struct dart_lists *lists, struct listing *listing)
{
    if (!find_lists(lists))
        return false;

    AUTO_FREE running_isolates running = list_workers(lists, listing);
    uint64_t groups = word_at(lists, lists->groups);
    size_t steps = 0;

    for (uint64_t group = groups; advance(lists, groups, &group, &steps, listing);) {
        uint64_t members = group - lists->group_link + lists->group_isolates;

        for (uint64_t member = members; advance(lists, members, &member, &steps, listing);)
            list_isolate(lists, &running, member - lists->isolate_link, listing);
    }
    return true;
}
