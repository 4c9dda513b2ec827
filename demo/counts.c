#include "counts.h"

#include <inttypes.h>
#include <stdio.h>

#include "support.h"

static void print_string(const char *text)
{
    putchar('"');
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            printf("\\u%04x", *text);
        else
            putchar(*text);
    }
    putchar('"');
}

void counts_print_progress(const struct worker *workers, int worker_count,
                           const struct group *groups, int group_count)
{
    uint64_t slices = 0, steals = 0;

    for (int i = 0; i < worker_count; i++) {
        slices += workers[i].slices;
        steals += workers[i].steals;
    }
    printf("{\"time_ns\":%" PRId64 ",\"slices\":%" PRIu64 ",\"steals\":%" PRIu64 ",\"work\":{",
           now_ns(), slices, steals);
    for (int i = 0; i < group_count; i++) {
        fputs(i ? "," : "", stdout);
        print_string(groups[i].name);
        printf(":%" PRIu64, groups[i].work);
    }
    puts("}}");
}

static void print_worker(const struct worker *worker)
{
    printf("{\"tid\":%d,\"slices\":%" PRIu64 ",\"steals\":%" PRIu64 ",\"parks\":%" PRIu64
           ",\"external_polls\":%" PRIu64 "}",
           worker->tid, worker->slices, worker->steals, worker->parks, worker->external_polls);
}

static void print_fiber(const struct fiber *fiber)
{
    const struct fiber_counts *counts = &fiber->counts;

    printf("{\"id\":\"%" PRIu64 "\",\"name\":", fiber->id);
    print_string(fiber->name);
    printf(",\"slices\":%" PRIu64 ",\"steals\":%" PRIu64 ",\"migrations\":%" PRIu64
           ",\"run_ns\":%" PRId64 ",\"queued_ns\":%" PRId64 ",\"parked_ns\":%" PRId64 "}",
           counts->slices, counts->steals, counts->migrations, counts->run_ns, counts->queued_ns,
           counts->parked_ns);
}

void counts_print_final(const struct worker *workers, int worker_count)
{
    const char *separator = "";

    fputs("{\"workers\":[", stdout);
    for (int i = 0; i < worker_count; i++) {
        fputs(i ? "," : "", stdout);
        print_worker(&workers[i]);
    }
    fputs("],\"fibers\":[", stdout);
    for (int i = 0; i < worker_count; i++) {
        for (const struct fiber *fiber = workers[i].finished.first; fiber; fiber = fiber->next) {
            fputs(separator, stdout);
            print_fiber(fiber);
            separator = ",";
        }
    }
    puts("]}");
}
