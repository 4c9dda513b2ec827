#include <inttypes.h>

#include "output/dump/dump_write.h"
#include "output/json_text.h"
#include "output/words.h"

static void write_id(FILE *out, const char *key, uint64_t id)
{
    if (id)
        fprintf(out, ",\"%s\":\"%" PRIu64 "\"", key, id);
    else
        fprintf(out, ",\"%s\":null", key);
}

static void write_frame(FILE *out, const struct dump_frame *frame)
{
    if (!frame) {
        fputs("null", out);
        return;
    }
    json_text_string(out, '{', "function", frame->function);
    json_text_string(out, ',', "file", frame->file);
    json_text_integer(out, ',', "line", frame->file && frame->line ? frame->line : UNKNOWN);
    fputc('}', out);
}

static void write_traits(FILE *out, const struct dump_traits *traits)
{
    static const char *const statuses[] = {
        [STACK_COMPLETE] = "complete",       [STACK_TRUNCATED] = "truncated",
        [STACK_RUNNING] = "running",         [STACK_CHANGING] = "changing",
        [STACK_UNAVAILABLE] = "unavailable",
    };

    json_text_string(out, ',', "name", traits->name);
    json_text_string(out, ',', "state", fiber_state_words[dump_state(traits->phase)]);
    json_text_string(out, ',', "wait", dump_wait_keys[traits->phase]);
    json_text_string(out, ',', "wait_reason", traits->reason);
    fputs(",\"creator\":", out);
    write_frame(out, traits->creator);
    json_text_string(out, ',', "stack_status", statuses[traits->stack_status]);
    if (traits->stack_status > STACK_TRUNCATED) {
        fputs(",\"stack\":null", out);
        return;
    }
    fputs(",\"stack\":[", out);
    for (size_t i = 0; i < traits->frame_count; i++) {
        fputs(i ? "," : "", out);
        write_frame(out, traits->frames[i]);
    }
    fputc(']', out);
}

static void write_fibers(FILE *out, const struct dump *dump, size_t limit)
{
    size_t written = 0;

    fprintf(out, ",\"fibers_total\":%zu,\"fibers\":[", dump->fibers.count);
    for (size_t b = 0; b < dump->clusters.count && written < limit && !ferror(out); b++) {
        const struct dump_cluster *cluster = &dump->clusters.items[b];
        struct memstream stream;

        /* So that a million like fibers are escaped once. */
        write_traits(memstream_open(&stream), cluster->traits);
        AUTO_FREE char *traits = memstream_close(&stream);
        for (size_t i = 0; i < cluster->count && written < limit && !ferror(out); i++) {
            const struct dump_fiber *fiber = &cluster->fibers[i];

            fprintf(out, "%s{\"id\":\"%" PRIu64 "\"", written++ ? "," : "", fiber->id);
            write_id(out, "parent", fiber->parent);
            json_text_integer(out, ',', "worker", fiber->worker ?: UNKNOWN);
            fputs(traits, out);
            fputc('}', out);
        }
    }
    fputc(']', out);
}

static void write_worker(FILE *out, const struct dump_worker *worker)
{
    fprintf(out, "{\"tid\":%d", worker->tid);
    json_text_string(out, ',', "name", worker->name);
    write_id(out, "fiber", worker->fiber);
    json_text_integer(out, ',', "queue_len", worker->queue_len);
    if (!worker->queue) {
        fputs(",\"queue\":null}", out);
        return;
    }
    fputs(",\"queue\":[", out);
    for (int64_t i = 0; i < worker->queue_len; i++)
        fprintf(out, "%s\"%" PRIu64 "\"", i ? "," : "", worker->queue[i]);
    fputs("]}", out);
}

void dump_write_json(FILE *out, const struct dump *dump, size_t top)
{
    bool is_complete = !dump->is_seen_only && !dump->unread_fibers && !dump->lacks_workers;

    json_text_header(out, "dump");
    json_text_integer(out, ',', "pid", dump->pid);
    json_text_string(out, ',', "command", dump->command);
    json_text_string(out, ',', "runtime", dump->runtime);
    json_text_string(out, ',', "runtime_version", dump->runtime_version);
    json_text_string(out, ',', "start", words_timestamp(dump->start_unix_ns).text);
    json_text_integer(out, ',', "duration_ns", dump->duration_ns);
    json_text_string(out, ',', "source", dump->is_seen_only ? "seen" : "memory");
    json_text_bool(out, ',', "complete", is_complete);
    json_text_integer(out, ',', "unread_fibers",
                      dump->is_seen_only ? UNKNOWN : (int64_t)dump->unread_fibers);
    write_fibers(out, dump, top ?: SIZE_MAX);
    fprintf(out, ",\"workers_total\":%zu,\"workers\":[", dump->workers.count);
    vec_each (worker, &dump->workers) {
        fputs(worker == dump->workers.items ? "" : ",", out);
        write_worker(out, worker);
    }
    fputs("]}\n", out);
}
