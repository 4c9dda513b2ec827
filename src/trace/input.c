#include "trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/threads.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct trace_input {
    pthread_mutex_t lock;
    const char *name;
    int fd;
    int read_errno;
    bool is_gzip, is_in_member, is_utf16;
    bool is_drained; /* no more bytes will come */
    bool is_stopped;
    bool is_skipping; /* within a line that is too long */
    struct trace_health health;
    z_stream stream; /* its next_in and avail_in hold what is left of `raw`, gzip or not */
    unsigned char raw[64 << 10];
    size_t partial_size;
    char partial[TRACE_LINE_MAX]; /* the start of a line whose end has not come yet */
};

/* 0 at the end or on failure. */
static size_t read_some(struct trace_input *input, void *bytes, size_t size)
{
    while (!input->is_drained) {
        ssize_t got = read(input->fd, bytes, size);

        if (got > 0)
            return got;
        if (got < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, -1);
        } else if (got == 0 || errno != EINTR) {
            input->read_errno = got < 0 ? errno : 0;
            input->is_drained = true;
        }
    }
    return 0;
}

static void detect_encoding(struct trace_input *input)
{
    size_t size = 0;

    while (size < 2 && !input->is_drained)
        size += read_some(input, input->raw + size, sizeof input->raw - size);
    input->is_gzip = memcmp(input->raw, "\x1f\x8b", 2) == 0;
    input->is_utf16 =
        memcmp(input->raw, "\xff\xfe", 2) == 0 || memcmp(input->raw, "\xfe\xff", 2) == 0;
    input->stream.next_in = input->raw;
    input->stream.avail_in = size;
    if (input->is_gzip && inflateInit2(&input->stream, GZIP_WINDOW_BITS) != Z_OK) {
        input->read_errno = ENOMEM;
        input->is_stopped = true;
    }
}

struct trace_input *trace_input_open(const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        error_set(error, STATUS_FAILED,
                  "cannot read %.200s: %s; name a trace file, or - for a pipe", path,
                  strerror(errno));
        return NULL;
    }

    struct trace_input *input = xcalloc(1, sizeof *input);
    pthread_mutex_init(&input->lock, NULL);
    input->name = is_stdin ? "standard input" : path;
    input->fd = fd;
    /* A pipe's usual 64 KiB would wake the writer too often. On a file this fails harmlessly. */
    fcntl(fd, F_SETPIPE_SZ, 4 * TRACE_LINE_MAX);
    detect_encoding(input);
    return input;
}

static size_t inflate_some(struct trace_input *input, char *text, size_t size)
{
    z_stream *stream = &input->stream;

    stream->next_out = (unsigned char *)text;
    stream->avail_out = size;
    while (stream->avail_out == size && !input->health.is_gzip_damaged) {
        if (stream->avail_in == 0) {
            stream->next_in = input->raw;
            stream->avail_in = read_some(input, input->raw, sizeof input->raw);
        }
        /* Zeros may pad a file after its last member. */
        for (; !input->is_in_member && stream->avail_in && !*stream->next_in; stream->avail_in--)
            stream->next_in++;
        input->is_in_member |= stream->avail_in > 0;

        int result = input->is_in_member ? inflate(stream, Z_NO_FLUSH) : Z_BUF_ERROR;
        if (result == Z_STREAM_END) {
            inflateReset(stream);
            input->is_in_member = false;
        } else if (result == Z_BUF_ERROR && input->is_drained) {
            input->health.is_gzip_cut = input->is_in_member;
            break;
        } else if (result != Z_OK && result != Z_BUF_ERROR) {
            input->health.is_gzip_damaged = true;
        }
    }
    return size - stream->avail_out;
}

static size_t read_text(struct trace_input *input, char *text, size_t size)
{
    size_t held = input->stream.avail_in;

    if (input->is_gzip)
        return inflate_some(input, text, size);
    if (held == 0)
        return read_some(input, text, size);
    memcpy(text, input->raw, held);
    input->stream.avail_in = 0;
    return held;
}

static bool is_blank(const char *text, size_t size)
{
    while (size && text[size - 1] && strchr(" \t\r", text[size - 1]))
        size--;
    return size == 0;
}

static void keep_partial(struct trace_input *input, const char *text, size_t size)
{
    if (input->is_skipping)
        return;
    if (input->partial_size + size >= TRACE_LINE_MAX) {
        input->health.long_lines++;
        input->is_skipping = true;
        input->partial_size = 0;
        return;
    }
    memcpy(input->partial + input->partial_size, text, size);
    input->partial_size += size;
}

/* The one line that counts without its newline: whatever it lacks, no event is missing. */
static bool holds_trace_end(const struct trace_input *input)
{
    const char start[] = "trace.end t=";

    return input->partial_size > strlen(start) && memcmp(input->partial, start, strlen(start)) == 0;
}

/* A read is no longer than the longest line, so only a line that spans reads can be too long. */
static bool read_block(struct trace_input *input, struct trace_block *block)
{
    char *text = block->bytes + TRACE_BLOCK_MARGIN + TRACE_LINE_MAX;
    size_t size = read_text(input, text, TRACE_LINE_MAX);

    if (size == 0 && holds_trace_end(input))
        text[size++] = '\n';

    char *first_end = memchr(text, '\n', size);
    if (size == 0) {
        input->health.cut_lines += !is_blank(input->partial, input->partial_size);
        input->is_stopped = true;
        return false;
    }
    keep_partial(input, text, first_end ? (size_t)(first_end - text) : size);
    if (!first_end)
        return false;

    block->start = memcpy(first_end - input->partial_size, input->partial, input->partial_size);
    block->end = (char *)memrchr(text, '\n', size) + 1;
    input->partial_size = 0;
    input->is_skipping = false;
    keep_partial(input, block->end, text + size - block->end);
    return true;
}

bool trace_input_next(struct trace_input *input, struct trace_block *block)
{
    bool has_block = false;

    SCOPED_LOCK(&input->lock);
    while (!has_block && !input->is_stopped)
        has_block = read_block(input, block);
    return has_block;
}

void trace_input_stop(struct trace_input *input)
{
    SCOPED_LOCK(&input->lock);
    input->is_stopped = true;
}

static int judge(const struct trace_input *input, const struct trace_health *health,
                 struct error *error)
{
    const char *why = input->is_utf16           ? "it is UTF-16; recode it with iconv -f UTF-16"
                      : health->is_gzip_damaged ? "its gzip data is damaged; copy it again"
                      : health->is_gzip_cut     ? "its gzip data is cut off; copy it again"
                      : health->cut_lines && !health->foreign_lines
                          ? "it has no newline, so it may be cut off; end each line with LF or CRLF"
                          : "expected lines such as \"sched.run t=1536163 fiber=17\", as "
                            "`fiberprof trace` writes them";

    if (input->read_errno)
        return fail(error, STATUS_FAILED,
                    "cannot read %.200s: %s; name a trace file, or - for a pipe", input->name,
                    strerror(input->read_errno));
    if (health->newer_version)
        return fail(error, STATUS_FAILED,
                    "%.200s has trace format version %" PRIu64
                    ", which is newer than this fiberprof's %d; upgrade fiberprof",
                    input->name, health->newer_version, TRACE_VERSION);
    if (health->good_lines == 0)
        return fail(error, STATUS_FAILED, "no trace lines in %.200s: %s", input->name, why);
    return 0;
}

int trace_input_close(struct trace_input *input, struct trace_health *health, struct error *error)
{
    health->long_lines += input->health.long_lines;
    health->cut_lines += input->health.cut_lines;
    health->is_gzip_cut = input->health.is_gzip_cut;
    health->is_gzip_damaged = input->health.is_gzip_damaged;

    int result = judge(input, health, error);
    if (input->is_gzip)
        inflateEnd(&input->stream);
    pthread_mutex_destroy(&input->lock);
    close(input->fd);
    free(input);
    return result;
}

uint64_t trace_health_skipped(const struct trace_health *health)
{
    return health->foreign_lines + health->long_lines + health->cut_lines;
}

void trace_health_notify(const struct trace_health *health)
{
    if (health->foreign_lines)
        notice("skipped %" PRIu64 " line%s not in a trace format", health->foreign_lines,
               text_plural(health->foreign_lines));
    if (health->long_lines)
        notice("skipped %" PRIu64 " line%s longer than %d KiB", health->long_lines,
               text_plural(health->long_lines), TRACE_LINE_MAX >> 10);
    if (health->cut_lines)
        notice("skipped 1 line at the end: it has no newline, so it may be cut off");
    if (health->is_gzip_damaged)
        notice("warning: the gzip data is damaged: the rest was not read, and what was read may "
               "be wrong");
    else if (health->is_gzip_cut)
        notice("warning: the gzip data is cut off; the lines before the cut were read");
    else if (health->ends < health->starts)
        notice("warning: there is no trace.end line, so the trace is incomplete");
    if (health->lost_events)
        notice("warning: %" PRIu64 " event%s lost while tracing, and in no figure",
               health->lost_events, text_plural(health->lost_events));
}
