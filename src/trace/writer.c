#include "trace/writer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/text.h"

#define BATCH_BYTES (64 << 10)
#define NUMBER_MAX 20 /* characters */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct trace_writer {
    int fd;
    int error;
    bool gzip;
    z_stream deflater;
    char *line, *next; /* the open line's start, and its end so far */
    char text[BATCH_BYTES + TRACE_LINE_MAX];
};

struct trace_writer *trace_writer_new(int fd, bool gzip)
{
    struct trace_writer *writer = xcalloc(1, sizeof *writer);

    writer->fd = fd;
    writer->gzip = gzip;
    writer->line = writer->next = writer->text;
    /* The fastest level, because a writer that falls behind loses events. */
    if (gzip && deflateInit2(&writer->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                             Z_DEFAULT_STRATEGY) != Z_OK)
        writer->error = -ENOMEM;
    return writer;
}

static void write_all(struct trace_writer *writer, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !writer->error;) {
        ssize_t written = write(writer->fd, (const char *)bytes + done, size - done);

        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){writer->fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            writer->error = -errno;
    }
}

static void write_deflated(struct trace_writer *writer, size_t size, int flush)
{
    z_stream *deflater = &writer->deflater;
    unsigned char packed[32 << 10];

    deflater->next_in = (unsigned char *)writer->text;
    deflater->avail_in = size;
    do {
        deflater->next_out = packed;
        deflater->avail_out = sizeof packed;
        deflate(deflater, flush);
        write_all(writer, packed, sizeof packed - deflater->avail_out);
    } while (deflater->avail_out == 0);
}

static int drain(struct trace_writer *writer, int flush)
{
    size_t size = writer->line - writer->text;

    if (writer->gzip && !writer->error)
        write_deflated(writer, size, flush);
    else
        write_all(writer, writer->text, size);
    memmove(writer->text, writer->line, writer->next - writer->line);
    writer->line -= size;
    writer->next -= size;
    return writer->error;
}

int trace_writer_flush(struct trace_writer *writer)
{
    return drain(writer, Z_SYNC_FLUSH);
}

int trace_writer_close(struct trace_writer *writer)
{
    int result = drain(writer, Z_FINISH);

    if (writer->gzip)
        deflateEnd(&writer->deflater);
    free(writer);
    return result;
}

static char *put_decimal(char *out, uint64_t value)
{
    char digits[NUMBER_MAX], *first = digits + sizeof digits;

    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(out, first, digits + sizeof digits - first);
}

/* False if the line has no room, which takes more keys than any operation has. */
static bool put_key(struct trace_writer *writer, const char *key, size_t value_max)
{
    size_t length = strlen(key);

    if (writer->next - writer->line + length + value_max + sizeof " =\n" > TRACE_LINE_MAX)
        return false;
    *writer->next++ = ' ';
    writer->next = mempcpy(writer->next, key, length);
    *writer->next++ = '=';
    return true;
}

void trace_begin(struct trace_writer *writer, enum trace_op op, int64_t t_ns)
{
    writer->next = stpcpy(writer->line, trace_op_names[op]);
    trace_number(writer, "t", MAX(t_ns, 0));
}

void trace_number(struct trace_writer *writer, const char *key, uint64_t value)
{
    if (put_key(writer, key, NUMBER_MAX))
        writer->next = put_decimal(writer->next, value);
}

static void put_hex(struct trace_writer *writer, const char *key, uint64_t value)
{
    if (put_key(writer, key, NUMBER_MAX))
        writer->next += snprintf(writer->next, NUMBER_MAX, "0x%llx", (unsigned long long)value);
}

static bool is_bare(const char *value, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = value[i];

        if (byte <= ' ' || byte > '~' || byte == '"' || byte == '\\' || byte == '=')
            return false;
    }
    return length > 0;
}

static char *put_escape(char *out, unsigned char byte)
{
    static const char named[] = "\"\\\n\t\r", names[] = "\"\\ntr";
    const char *found = strchr(named, byte);

    if (found)
        return out + sprintf(out, "\\%c", names[found - named]);
    return out + sprintf(out, "\\x%02x", byte);
}

static char *put_quoted(char *out, const char *value, size_t length)
{
    *out++ = '"';
    for (size_t i = 0; i < length;) {
        uint32_t code;
        size_t size = text_decode(value + i, &code);

        if (size == 0 || i + size > length || code == '"' || code == '\\' ||
            text_steers_terminal(code)) {
            out = put_escape(out, value[i++]);
        } else {
            out = mempcpy(out, value + i, size);
            i += size;
        }
    }
    *out++ = '"';
    return out;
}

void trace_text(struct trace_writer *writer, const char *key, const char *value)
{
    size_t length = value ? strnlen(value, TRACE_TEXT_MAX) : 0;

    if (!value || !put_key(writer, key, length * strlen("\\xff") + 2))
        return;
    writer->next = is_bare(value, length) ? mempcpy(writer->next, value, length)
                                          : put_quoted(writer->next, value, length);
}

void trace_finish(struct trace_writer *writer)
{
    *writer->next++ = '\n';
    writer->line = writer->next;
    if (writer->line - writer->text >= BATCH_BYTES)
        drain(writer, Z_NO_FLUSH);
}

void trace_begin_header(struct trace_writer *writer, const struct trace_header *header)
{
    struct timespec start = clock_span(header->start_unix_ns);
    struct tm utc;
    char text[64];
    size_t length = strftime(text, sizeof text, "%FT%T", gmtime_r(&start.tv_sec, &utc));

    snprintf(text + length, sizeof text - length, ".%09ldZ", start.tv_nsec);
    trace_begin(writer, TRACE_START, 0);
    trace_number(writer, "version", TRACE_VERSION);
    trace_number(writer, "pid", header->pid);
    trace_text(writer, "command", header->command);
    trace_text(writer, "runtime", header->runtime);
    trace_text(writer, "runtime_version", header->runtime_version);
    trace_text(writer, "start", text);
}

static void put_unless_zero(struct trace_writer *writer, const char *key, uint64_t value)
{
    if (value)
        trace_number(writer, key, value);
}

void trace_write_mapping(struct trace_writer *writer, int64_t t_ns, uint32_t id,
                         const struct profile_mapping *mapping)
{
    trace_begin(writer, TRACE_MAPPING, t_ns);
    trace_number(writer, "id", id);
    put_hex(writer, "start", mapping->start);
    put_hex(writer, "end", mapping->end);
    put_hex(writer, "offset", mapping->file_offset);
    trace_text(writer, "path", mapping->path);
    trace_text(writer, "build_id", mapping->build_id);
    trace_finish(writer);
}

void trace_write_location(struct trace_writer *writer, int64_t t_ns, uint32_t id,
                          const struct profile_location *location)
{
    for (size_t i = 0; i < location->frame_count; i++) {
        const struct profile_frame *frame = &location->frames[i];

        trace_begin(writer, TRACE_SYMBOL, t_ns);
        trace_number(writer, "id", id);
        if (location->address)
            put_hex(writer, "address", location->address);
        put_unless_zero(writer, "mapping", location->mapping);
        put_unless_zero(writer, "kernel", location->is_kernel);
        put_unless_zero(writer, "inlined", i + 1 < location->frame_count);
        trace_text(writer, "function", frame->function);
        trace_text(writer, "file", frame->file);
        put_unless_zero(writer, "line", MAX(frame->line, 0));
        trace_finish(writer);
    }
}

void trace_write_sample(struct trace_writer *writer, int64_t t_ns, int cpu,
                        const struct profile_sample *sample)
{
    size_t depth = MIN(sample->depth, PROFILE_MAX_DEPTH);

    trace_begin(writer, TRACE_SAMPLE, t_ns);
    put_unless_zero(writer, "thread", sample->worker);
    if (cpu >= 0)
        trace_number(writer, "cpu", cpu);
    put_unless_zero(writer, "fiber", sample->fiber);
    trace_text(writer, "name", sample->group);
    trace_number(writer, "weight", MAX(sample->weight_ns, 0));
    if (sample->count != 1)
        trace_number(writer, "count", MAX(sample->count, 0));
    put_unless_zero(writer, "truncated", sample->is_truncated || depth < sample->depth);
    if (depth && put_key(writer, "stack", depth * NUMBER_MAX)) {
        for (size_t i = 0; i < depth; i++) {
            if (i)
                *writer->next++ = ',';
            writer->next = put_decimal(writer->next, sample->stack[i]);
        }
    }
    for (size_t i = 0; i < MIN(sample->label_count, PROFILE_MAX_LABELS); i++) {
        trace_text(writer, "label", sample->labels[i].key ?: "");
        trace_text(writer, "value", sample->labels[i].value ?: "");
    }
    trace_finish(writer);
}
