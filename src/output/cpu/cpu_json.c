#include <inttypes.h>

#include "base/clock.h"
#include "output/cpu/cpu_write.h"
#include "output/json_text.h"

static void write_figures(FILE *out, const struct cpu_figures *figures, int64_t duration_ns)
{
#define X(id, name) name,
    static const char *const names[] = {CPU_FIELDS(X)};
#undef X
    double seconds = (double)duration_ns / NS_PER_S;

    for (enum cpu_field field = 0; field < CPU_FIELD_COUNT; field++) {
        if (figures->of[field] == CPU_UNKNOWN)
            fprintf(out, "\"%s\":null,", names[field]);
        else
            fprintf(out, "\"%s\":%" PRId64 ",", names[field], figures->of[field]);
    }
    fprintf(out, "\"context_switches_per_s\":%.1f,\"parks_per_s\":%.1f",
            (double)figures->of[CPU_SWITCHES] / seconds, (double)figures->of[CPU_PARKS] / seconds);
}

void cpu_write_json(FILE *out, const struct cpu_audit *audit)
{
    json_text_header(out, "cpu");
    json_text_integer(out, ',', "pid", audit->pid);
    json_text_string(out, ',', "command", audit->command);
    fprintf(out,
            ",\"duration_ns\":%" PRId64 ",\"lost\":%" PRIu64
            ",\"totals\":{\"threads\":%zu,\"threads_began\":%zu,\"threads_exited\":%zu,",
            audit->duration_ns, audit->lost_events, audit->thread_count, audit->began_count,
            audit->exited_count);
    write_figures(out, &audit->totals, audit->duration_ns);
    fputs("},\"threads\":[", out);
    vec_each (thread, &audit->threads) {
        fprintf(out, "%s{\"tid\":%d", thread == audit->threads.items ? "" : ",", thread->tid);
        json_text_string(out, ',', "name", thread->name);
        fprintf(out, ",\"began\":%s,\"exited\":%s,\"estimated\":[%s],",
                thread->began ? "true" : "false", thread->exited ? "true" : "false",
                thread->is_task_clock_estimated ? "\"task_clock_ns\",\"unexplained_ns\"" : "");
        write_figures(out, &thread->figures, audit->duration_ns);
        fputc('}', out);
    }
    fputs("]}\n", out);
}
