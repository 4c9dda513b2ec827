/* Parses the agent's list of workers and fibers (CatsListing.java), in which a thread is given by
 * the address of its JavaThread. */
#include <stdlib.h>
#include <string.h>

#include "runtimes/jvm/agent/socket.h"
#include "runtimes/jvm/agent/state.h"
#include "runtimes/jvm/hotspot/threads.h"

#define FRAMES_MAX (1 << 16)
#define QUEUE_MAX 512
#define LINES_PER_CHECK 256

struct parser {
    struct agent_runtime *agent;
    struct listing *listing;
    hotspot_threads threads;
    uint64_t unread_fibers;
    bool are_all_found;
};

static const char *next_word(char **line)
{
    return *line ? strsep(line, "\t") : "";
}

static uint64_t next_number(char **line)
{
    return strtoull(next_word(line), NULL, 10);
}

static void parse_count(struct parser *parser, char *line)
{
    parser->unread_fibers = next_number(&line);
    parser->are_all_found = next_number(&line);
}

static void parse_worker(struct parser *parser, char *line)
{
    uint64_t queue[QUEUE_MAX];
    struct listed_worker worker = {.tid = hotspot_threads_tid(&parser->threads, next_number(&line)),
                                   .queue = queue};

    worker.fiber = next_number(&line);
    while (line && worker.queue_len < QUEUE_MAX)
        queue[worker.queue_len++] = next_number(&line);
    worker.has_queue = !line;
    parser->listing->add_worker(parser->listing, &worker);
}

static void parse_fiber(struct parser *parser, char *line)
{
    uint64_t frames[LISTED_FRAMES_MAX];
    struct listed_fiber fiber = {.id = next_number(&line), .frames = frames};

    fiber.name_address = next_number(&line);

    const char *state = next_word(&line);
    fiber.phase = strcmp(state, "running") == 0  ? PHASE_CPU
                  : strcmp(state, "queued") == 0 ? PHASE_QUEUED
                  : strcmp(state, "parked") == 0 ? PHASE_OTHER
                                                 : PHASE_NONE;
    fiber.worker_tid = hotspot_threads_tid(&parser->threads, next_number(&line));
    while (line && fiber.frame_count < LISTED_FRAMES_MAX)
        frames[fiber.frame_count++] = next_number(&line);
    fiber.stack_status = line                ? STACK_TRUNCATED
                         : fiber.frame_count ? STACK_COMPLETE
                                             : STACK_UNAVAILABLE;
    parser->listing->add_fiber(parser->listing, &fiber);
    parser->unread_fibers -= parser->unread_fibers > 0;
}

static void parse_frame(struct agent_runtime *agent, char *line)
{
    if (agent->listed_frames.count == FRAMES_MAX)
        return;

    struct code_location *frame = vec_push(&agent->listed_frames);
    frame->function = xasprintf("%.400s", next_word(&line));

    const char *file = next_word(&line);
    frame->file = *file ? xasprintf("%.200s", file) : NULL;
    frame->line = (int)(next_number(&line) & INT32_MAX);
}

static int parse_lines(struct parser *parser, struct error *error)
{
    for (size_t count = 1; count % LINES_PER_CHECK || !parser->listing->must_stop(parser->listing);
         count++) {
        char *line = agent_link_read(&parser->agent->link, AGENT_WAIT_NS, error);
        if (!line)
            return -1;

        const char *kind = next_word(&line);
        if (strcmp(kind, "ok") == 0)
            break;
        if (strcmp(kind, "fibers") == 0)
            parse_count(parser, line);
        else if (strcmp(kind, "worker") == 0)
            parse_worker(parser, line);
        else if (strcmp(kind, "fiber") == 0)
            parse_fiber(parser, line);
        else if (strcmp(kind, "frame") == 0)
            parse_frame(parser->agent, line);
    }
    return 0;
}

int agent_list(struct runtime *runtime, struct listing *listing, struct error *error)
{
    struct parser parser = {.agent = agent_of(runtime), .listing = listing};
    struct error cause;

    if (parser.agent->vm)
        parser.threads = hotspot_threads_read(parser.agent->vm);

    bool has_failed = agent_link_send(&parser.agent->link, "list\n", &cause) < 0 ||
                      parse_lines(&parser, &cause) < 0;
    listing->unread_fibers = parser.are_all_found ? parser.unread_fibers : LISTED_UNKNOWN;
    listing->lacks_workers = parser.threads.count == 0;
    free(parser.threads.items);
    if (has_failed)
        return fail(error, STATUS_FAILED, "the agent cannot list the fibers: %.400s",
                    cause.message);
    return 0;
}

size_t agent_locate_listed(struct runtime *runtime, uint64_t number, struct code_location *frames,
                           size_t capacity)
{
    const struct agent_runtime *agent = agent_of(runtime);

    if (number - 1 >= agent->listed_frames.count || capacity == 0)
        return 0;
    frames[0] = agent->listed_frames.items[number - 1];
    return 1;
}

void agent_forget_listed(struct agent_runtime *agent)
{
    vec_each (frame, &agent->listed_frames) {
        free((char *)frame->function);
        free((char *)frame->file);
    }
    free(agent->listed_frames.items);
}
