#include "output/convert/timeline_json.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "output/json_text.h"

#define OPENING "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"

/* Above any real id, since viewers take tid 0 for the idle task and equal tids for one thread. */
#define AREA_ID_STEP 10000000

static void write_us(FILE *out, const char *key, int64_t ns)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d", key, ns / NS_PER_US, (int)(ns % NS_PER_US));
}

static void begin_event(struct timeline_json *json, char phase, enum timeline_area area,
                        uint32_t track, const char *name)
{
    uint64_t pid = (uint64_t)(area + 1) * AREA_ID_STEP;

    fprintf(json->out, "%s{\"ph\":\"%c\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"name\":",
            json->events++ ? ",\n" : OPENING, phase, pid,
            area == TIMELINE_WORKERS ? track : pid + 1 + track);
    json_text_write(json->out, name);
}

static void end_with_notes(FILE *out, const struct timeline_item *item, const char *category)
{
    const char *comma = "";

    fprintf(out, ",\"cat\":\"%s\",\"args\":{", category);
    if (item->fiber) {
        fprintf(out, "\"fiber\":\"%" PRIu64 "\"", item->fiber);
        comma = ",";
    }
    for (size_t i = 0; i < ARRAY_SIZE(item->notes); i++) {
        if (!item->notes[i].value)
            continue;
        fprintf(out, "%s\"%s\":", comma, item->notes[i].key);
        json_text_write(out, item->notes[i].value);
        comma = ",";
    }
    fputs("}}", out);
}

static void write_name(struct timeline_json *json, const struct timeline_item *item)
{
    begin_event(json, 'M', item->area, item->track,
                item->kind == TIMELINE_AREA_NAME ? "process_name" : "thread_name");
    fputs(",\"args\":{\"name\":", json->out);
    json_text_write(json->out, item->name);
    fputs("}}", json->out);
}

static void write_span(struct timeline_json *json, const struct timeline_item *item, int64_t d_ns,
                       const char *category)
{
    begin_event(json, 'X', item->area, item->track, item->name);
    write_us(json->out, "ts", item->start_ns);
    write_us(json->out, "dur", d_ns);
    end_with_notes(json->out, item, category);
}

/* An arrow can start only in a span, and its thread may be in none: it gets an empty one. */
static void write_arrow(struct timeline_json *json, const struct timeline_item *item)
{
    json->arrows++;
    write_span(json, item, 0, "arrow");
    begin_event(json, 's', item->area, item->track, item->name);
    write_us(json->out, "ts", item->start_ns);
    fprintf(json->out, ",\"cat\":\"arrow\",\"id\":%" PRIu64 "}", json->arrows);
    /* Without "bp", the end binds to the next span that begins: the fiber's slice. */
    begin_event(json, 'f', item->area, item->to_track, item->name);
    write_us(json->out, "ts", item->end_ns);
    fprintf(json->out, ",\"cat\":\"arrow\",\"id\":%" PRIu64 "}", json->arrows);
}

void timeline_json_write(void *context, const struct timeline_item *item)
{
    struct timeline_json *json = context;

    switch (item->kind) {
    case TIMELINE_AREA_NAME:
    case TIMELINE_TRACK_NAME:
        write_name(json, item);
        break;
    case TIMELINE_SPAN:
        write_span(json, item, item->end_ns - item->start_ns, item->category);
        break;
    case TIMELINE_ARROW:
        write_arrow(json, item);
        break;
    case TIMELINE_MARKER:
        begin_event(json, 'i', item->area, item->track, item->name);
        write_us(json->out, "ts", item->start_ns);
        fputs(",\"s\":\"g\"", json->out);
        end_with_notes(json->out, item, item->category);
        break;
    }
}

void timeline_json_finish(struct timeline_json *json)
{
    fputs(json->events ? "\n]}\n" : OPENING "]}\n", json->out);
}
