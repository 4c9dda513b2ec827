#include "runtimes/go/threads.h"

#include <string.h>

#include "base/intern.h"
#include "runtimes/go/code.h"

#define THREADS_MAX 65536
#define ATTEMPTS 5

/* An m and the g of its system stack point at each other. */
static bool is_m(const struct go_view *view, uint64_t m)
{
    return m &&
           go_view_word(view, go_view_word(view, m, view->layout.m_g0), view->config->g_m) == m;
}

/* runtime.mcommoninit links a new m in front of allm, and loads no other variable that is an m. */
static uint64_t find_newest_m(const struct go_view *view)
{
    AUTO_FREE go_uses uses = go_code_uses_named(&view->file->data, "runtime.mcommoninit");

    vec_each (use, &uses) {
        uint64_t address = use->kind == GO_USE_LOAD ? use->target + view->file->module->bias : 0;
        uint64_t m = go_view_word(view, address, 0);

        if (is_m(view, m))
            return m;
    }
    return 0;
}

static bool never_runs_goroutines(const struct go_view *view, uint64_t m)
{
    uint64_t pc = go_view_word(view, go_view_word(view, m, view->layout.m_mstartfn), 0);
    struct go_function function;
    const struct go_file *file = go_files_function_at(view->files, pc, &function);
    struct go_name name = file ? go_pclntab_name(&file->data, function.name) : (struct go_name){""};

    return strcmp(name.text, "runtime.sysmon") == 0 ||
           strcmp(name.text, "runtime.templateThread") == 0;
}

/* The ring's slots from head to tail are not written while the head stands still (runqgrab). */
static bool read_queue(const struct go_view *view, uint64_t p, uint64_t gs[GO_RUNQ_SIZE + 1],
                       size_t *count)
{
    const struct go_config *config = view->config;
    uint64_t ring[GO_RUNQ_SIZE], next;
    uint32_t head, tail, later_head;

    if (!process_read(view->process, p + config->p_runqhead, &head, sizeof head) ||
        !process_read(view->process, p + config->p_runqtail, &tail, sizeof tail) ||
        !process_read(view->process, p + config->p_runnext, &next, sizeof next) ||
        !process_read(view->process, p + config->p_runq, ring, sizeof ring) ||
        !process_read(view->process, p + config->p_runqhead, &later_head, sizeof later_head))
        return false;
    if (tail - head > GO_RUNQ_SIZE)
        return false;
    /* If it has moved, they last until the ring comes round; a thief fills half of it at once. */
    if (later_head != head) {
        uint32_t later_tail;

        if (!process_read(view->process, p + config->p_runqtail, &later_tail, sizeof later_tail) ||
            later_tail - head >= GO_RUNQ_SIZE / 2)
            return false;
    }
    *count = 0;
    if (next)
        gs[(*count)++] = next;
    for (uint32_t i = head; i != tail; i++)
        gs[(*count)++] = ring[i % GO_RUNQ_SIZE];
    return true;
}

/* 0 for a dead one, which is what an m kept for callbacks from C holds between them. */
static uint64_t read_current(const struct go_view *view, uint64_t m)
{
    uint64_t g = go_view_word(view, m, view->config->m_curg);
    uint32_t status = (uint32_t)go_view_word(view, g, view->config->g_atomicstatus) & ~GO_SCAN_BIT;

    return status == GO_DEAD || status == GO_DEAD_EXTRA
               ? 0
               : go_view_word(view, g, view->config->g_goid);
}

static void list_thread(const struct go_view *view, uint64_t m, struct listing *listing)
{
    uint64_t queue[GO_RUNQ_SIZE + 1];
    uint64_t p = go_view_word(view, m, view->config->m_p);
    struct listed_worker worker = {
        .tid = go_view_word(view, m, view->config->m_procid),
        .fiber = read_current(view, m),
        .has_queue = !p,
        .queue = queue,
    };

    for (int attempt = 0; attempt < ATTEMPTS && !worker.has_queue; attempt++)
        worker.has_queue = read_queue(view, p, queue, &worker.queue_len);
    for (size_t i = 0; i < worker.queue_len; i++) {
        queue[i] = go_view_word(view, queue[i], view->config->g_goid);
        worker.has_queue &= queue[i] != 0;
    }
    listing->add_worker(listing, &worker);
}

void go_threads_list(const struct go_view *view, struct listing *listing)
{
    struct intern seen = {0};
    uint64_t m = find_newest_m(view);

    listing->lacks_workers = !m;
    for (; m; m = go_view_word(view, m, view->layout.m_alllink)) {
        if (!is_m(view, m) || !intern_add_address(&seen, m) || intern_count(&seen) > THREADS_MAX ||
            listing->must_stop(listing)) {
            listing->lacks_workers = true;
            break;
        }
        if (!never_runs_goroutines(view, m))
            list_thread(view, m, listing);
    }
    intern_clear(&seen);
}
