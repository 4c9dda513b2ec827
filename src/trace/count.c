/*
 * The hot loop of `stats`. It never splits a line: it looks up the line's first bytes in a cache of
 * known operations, then hops from one '=' to the next and checks the bytes before each.
 */
#include "trace/count.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#include "trace/line.h"
#include "trace/lives.h"
#include "trace/rows.h"

#define THREADS_MAX 4 /* reading is serial, and cannot feed more */
#define CACHE_BITS 10
#define CACHE_WAYS 2
#define HEAD_WORDS 4
#define HEAD_BYTES (HEAD_WORDS * sizeof(uint64_t))

#define hot_inline static inline __attribute__((always_inline))
#define rarely(condition) __builtin_expect(!!(condition), 0)
/* Whether `text` comes right before `at`. */
#define follows(at, text) (memcmp((at) - (sizeof(text) - 1), text, sizeof(text) - 1) == 0)

/* The bytes of a line up to its time, such as "gc.malloc t=", and what they mean. */
struct known_head {
    uint64_t words[HEAD_WORDS];
    uint32_t op;
    enum trace_form form; /* NONE in an empty entry */
};

struct counter {
    pthread_t thread;
    enum stats_by by;
    struct trace_input *input;
    struct rows *rows;
    struct trace_health health;
    struct lives lives;
    struct known_head cache[(1 << CACHE_BITS) + CACHE_WAYS];
    struct trace_block block;
    struct row_sums sums;
};

struct line {
    char *start;
    enum trace_form form;
    uint32_t op;
    bool is_meta;                          /* in the section "trace" */
    const char *duration, *size, *subject; /* their values; NULL if absent */
    const char *name, *reason;             /* likewise, but only by fiber */
};

hot_inline void load_head(uint64_t words[HEAD_WORDS], const char *line, unsigned length)
{
    static const uint64_t ones_then_zeros[2 * HEAD_WORDS] = {-1, -1, -1, -1};
    uint64_t mask[HEAD_WORDS];

    memcpy(words, line, HEAD_BYTES);
    memcpy(mask, (const char *)ones_then_zeros + HEAD_BYTES - length, HEAD_BYTES);
    for (int i = 0; i < HEAD_WORDS; i++)
        words[i] &= mask[i];
}

hot_inline struct known_head *cache_set(struct counter *counter, const uint64_t words[HEAD_WORDS])
{
    uint64_t hash = (words[0] + words[1] * 9 + words[2] * 5) * 0x9e3779b97f4a7c15;

    return &counter->cache[hash >> (64 - CACHE_BITS)];
}

hot_inline bool is_same_head(const uint64_t *a, const uint64_t *b)
{
    return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]));
}

/* Where the time would be if this were a trace line, as an offset. */
hot_inline unsigned guess_time_offset(const char *line)
{
    unsigned offset = vector_word_length(line) + 1;

    if (memcmp(line + offset, "t=", 2) == 0)
        return offset + 2;
    if (line[offset] <= '9')
        return offset;
    return offset + vector_word_length(line + offset) + strlen(" t=");
}

/* Returns what follows the time; NULL if the cache does not know the line's head. */
hot_inline const char *recall_head(struct counter *counter, struct line *line)
{
    unsigned offset = guess_time_offset(line->start);
    uint64_t words[HEAD_WORDS];

    if (rarely(offset > HEAD_BYTES))
        return NULL;
    load_head(words, line->start, offset);

    const struct known_head *known = cache_set(counter, words);
    if (rarely(!is_same_head(known->words, words)) && !is_same_head((++known)->words, words))
        return NULL;

    const char *time = line->start + offset, *rest = time + vector_digit_count(time);
    if (rarely(rest == time || *rest != ' ')) {
        while (*rest >= '0' && *rest <= '9')
            rest++;
        if (rest == time || !trace_ends_value(*rest))
            return NULL;
    }
    line->form = known->form;
    line->op = known->op;
    return line->form ? rest : NULL;
}

/* Only a head that makes a trace line whatever follows its time may be remembered. */
static void remember_head(struct counter *counter, const char *line, struct known_head known)
{
    unsigned offset = guess_time_offset(line);
    char bare[2 * VECTOR_WINDOW] = "";

    if (offset > HEAD_BYTES)
        return;
    memcpy(mempcpy(bare, line, offset), "0\n", sizeof "0\n");
    if (trace_line_head(bare).rest != bare + offset + 1 || trace_line_head(bare).form != known.form)
        return;
    load_head(known.words, line, offset);

    struct known_head *set = cache_set(counter, known.words);
    set[set[0].form != TRACE_FORM_NONE] = known;
}

/* Returns what follows the time; or NULL, having counted the line if it is not blank. */
static const char *learn_head(struct counter *counter, struct line *line)
{
    struct trace_head head = trace_line_head(line->start);

    if (head.form == TRACE_FORM_NONE) {
        counter->health.foreign_lines += *head.start != '\n';
        return NULL;
    }
    line->form = head.form;
    line->op = rows_op(counter->rows, head.start, head.length);
    line->is_meta = memcmp(head.start, "trace.", strlen("trace.")) == 0;
    if (!line->is_meta)
        remember_head(counter, line->start, (struct known_head){.op = line->op, .form = head.form});
    return head.rest;
}

/* In the spaced form, names stand in brackets before the numbers and may hold anything. */
static bool is_in_brackets(const char *at)
{
    while (*at != '\n' && *at != ']' && *at != '[')
        at++;
    return *at == ']';
}

/* Finds the values that count. Returns the line's newline; NULL if the line is malformed. */
hot_inline const char *find_values(struct line *line, const char *window, enum stats_by by)
{
    for (uint64_t marks = vector_marks(window);;) {
        while (!marks) {
            window += VECTOR_WINDOW;
            marks = vector_marks(window);
        }

        const char *at = window + __builtin_ctzll(marks);
        marks &= marks - 1;
        if (*at == '\n')
            return at;
        if (rarely(at[1] == '"') && line->form == TRACE_FORM_KEYED) {
            if (!(window = trace_line_skip_quoted(at + 1)))
                return NULL;
            marks = vector_marks(window);
        }
        if (at[-2] == ' ') {
            if (at[-1] == 'd' && !line->duration)
                line->duration = at + 1;
            /* A second time means that a cut line has run into the next. */
            else if (at[-1] == 't' && line->form == TRACE_FORM_KEYED)
                return NULL;
        } else if (follows(at, "size")) {
            if (at[-5] == ' ' && (line->form != TRACE_FORM_SPACED || !is_in_brackets(at)))
                line->size = at + 1;
        } else if (rarely(follows(at, "tion"))) {
            if (follows(at, " duration") && line->form != TRACE_FORM_SPACED)
                line->duration = at + 1;
        } else if (by && !line->subject &&
                   (by == STATS_BY_FIBER ? follows(at, " fiber") : follows(at, " thread"))) {
            line->subject = at + 1;
        } else if (by == STATS_BY_FIBER && !line->name && follows(at, " name")) {
            line->name = at + 1;
        } else if (by == STATS_BY_FIBER && follows(at, " reason")) {
            line->reason = at + 1;
        }
    }
}

/* Sets `*text` to NULL for -1, which means none. False if the value is no whole number. */
hot_inline bool parse_amount(const char **text, uint64_t *value)
{
    const char *at = *text;
    unsigned digits = vector_digit_count(at);
    uint64_t word;

    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && digits - 1 < sizeof word &&
        trace_ends_value(at[digits])) {
        /* Up to eight digits, with no branch on their number: pairs, then fours, then all. */
        memcpy(&word, at, sizeof word);
        word = (word & 0x0f0f0f0f0f0f0f0f) << 8 * (sizeof word - digits);
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *value = (uint32_t)(word * 10000 + (word >> 32));
        return true;
    }
    if (at[0] == '-' && at[1] == '1') {
        *text = NULL;
        return trace_ends_value(at[2]);
    }
    at = trace_parse_number(at, &word);
    *value = at ? word : 0;
    return at && trace_ends_value(*at);
}

hot_inline bool is_cut_by_crystal(const struct line *line, const char *end)
{
    return end - line->start > TRACE_CRYSTAL_LINE_MAX && line->form == TRACE_FORM_POSITIONAL;
}

hot_inline void add_line(struct stats_sums *sums, const struct line *line, uint64_t duration_ns,
                         uint64_t size)
{
    sums->count++;
    if (line->duration)
        running_stats_add(&sums->duration_ns, duration_ns);
    if (line->size)
        running_stats_add(&sums->size, size);
}

/* Crystal writes "fiber=0x7f:name" or "fiber=0x7f [name]", and quotes neither. NULL: no name. */
static const char *find_crystal_name(const char *after_id, size_t *length)
{
    bool has_brackets = after_id[0] == ' ' && after_id[1] == '[';
    const char *name = after_id + 1 + has_brackets;

    if (!has_brackets && *after_id != ':')
        return NULL;

    const char *end = name + strcspn(name, has_brackets ? "]\r\n" : "=\r\n");
    if (*end == '=')
        end = memrchr(name, ' ', end - name) ?: end;
    while (end > name && end[-1] == ' ')
        end--;
    *length = end - name;
    return *length > 1 || (*length == 1 && *name != '?') ? name : NULL;
}

/* The slow way, for the few lines of which more than the numbers matter. It destroys the line. */
static void read_closely(struct counter *counter, char *line, const uint32_t *row_to_name)
{
    struct trace_head head = trace_line_head(line);
    struct trace_event event;

    if (head.form != TRACE_FORM_KEYED || !trace_line_split(line, &head, &event))
        return;
    trace_line_note(&event, &counter->health);
    if (counter->health.newer_version)
        trace_input_stop(counter->input);

    const char *name = trace_event_text(&event, "name");
    if (row_to_name && name && (event.op == TRACE_THREAD) == (counter->by == STATS_BY_THREAD))
        rows_name(counter->rows, *row_to_name, name, strlen(name));
}

static size_t value_length(const char *value)
{
    const char *end = value && *value == '"' ? trace_line_skip_quoted(value) : NULL;

    return end ? (size_t)(end - value) : value ? strcspn(value, " \t\r\n") : 0;
}

static uint32_t find_variant(struct counter *counter, const struct line *line, uint64_t id)
{
    bool is_exit = value_length(line->reason) == strlen("exit") &&
                   memcmp(line->reason, "exit", strlen("exit")) == 0;

    return lives_follow(&counter->lives, id, intern_bytes(&counter->rows->ops, line->op), is_exit,
                        line->name, value_length(line->name));
}

/* Crystal tells of no exits. Its spawn line is the parent's, and has the new fiber second. */
static uint32_t find_crystal_variant(struct counter *counter, const struct line *line, uint64_t id)
{
    const char *operation = intern_bytes(&counter->rows->ops, line->op), key[] = " fiber=";
    const char *child = strcmp(operation, "sched.spawn") == 0
                            ? memmem(line->subject, strcspn(line->subject, "\n"), key, strlen(key))
                            : NULL;
    uint64_t child_id;

    if (child && trace_parse_number(child + strlen(key), &child_id))
        lives_follow(&counter->lives, child_id, operation, false, NULL, 0);
    return lives_follow(&counter->lives, id, "", false, NULL, 0);
}

static void add_to_subject(struct counter *counter, const struct line *line, uint64_t duration_ns,
                           uint64_t size)
{
    struct row_key key = {.op = line->op};
    const char *after_id = line->subject ? trace_parse_number(line->subject, &key.id) : NULL;
    bool is_crystal = after_id && line->form != TRACE_FORM_KEYED, is_new;
    const char *name;
    size_t name_length;

    /* A thread stays the same when it is renamed, as it is for each scheduler that it takes. */
    if (is_crystal && counter->by == STATS_BY_FIBER &&
        (name = find_crystal_name(after_id, &name_length)))
        HASH_VALUE(name, name_length, key.variant);
    if (after_id && (trace_ends_value(*after_id) || *after_id == ':'))
        key.subject = line->subject[1] == 'x' ? STATS_HEX_ID : STATS_DECIMAL_ID;
    else
        key = (struct row_key){.op = line->op, .subject = STATS_NO_ID};

    if (counter->by == STATS_BY_FIBER && key.subject != STATS_NO_ID)
        key.variant += is_crystal ? find_crystal_variant(counter, line, key.id)
                                  : find_variant(counter, line, key.id);

    uint32_t row = rows_find(counter->rows, key, &is_new);
    add_line(&counter->sums.rows[row], line, duration_ns, size);
    if (is_new && is_crystal && (name = find_crystal_name(after_id, &name_length)))
        rows_name(counter->rows, row, name, name_length);
    else if (is_new || line->is_meta)
        read_closely(counter, line->start, is_new ? &row : NULL);
}

/* Returns the line's newline. Copies of `line` go to the slow paths, to keep it in registers. */
hot_inline const char *count_line(struct counter *counter, char *start, enum stats_by by)
{
    struct line line = {.start = start}, copy;
    const char *rest = recall_head(counter, &line);
    uint64_t duration_ns = 0, size = 0;

    if (rarely(!rest)) {
        copy = (struct line){.start = start};
        if (!(rest = learn_head(counter, &copy)))
            return rawmemchr(start, '\n');
        line.form = copy.form;
        line.op = copy.op;
        line.is_meta = copy.is_meta;
    }

    const char *end = find_values(&line, rest, by);
    if (rarely(!end || is_cut_by_crystal(&line, end) ||
               (line.duration && !parse_amount(&line.duration, &duration_ns)) ||
               (line.size && !parse_amount(&line.size, &size)))) {
        counter->health.foreign_lines++;
        return rawmemchr(start, '\n');
    }
    add_line(&counter->sums.ops[line.op], &line, duration_ns, size);
    if (by) {
        copy = line;
        add_to_subject(counter, &copy, duration_ns, size);
    } else if (rarely(line.is_meta)) {
        read_closely(counter, start, NULL);
    }
    return end;
}

hot_inline void count_block(struct counter *counter, enum stats_by by)
{
    for (char *line = counter->block.start, *end = counter->block.end; line < end;)
        line += count_line(counter, line, by) - line + 1;
}

static void *count_blocks(void *argument)
{
    struct counter *counter = argument;

    while (trace_input_next(counter->input, &counter->block)) {
        /* Two copies of the loop, so that the common one has no test of `by` in it. */
        if (counter->by)
            count_block(counter, counter->by);
        else
            count_block(counter, STATS_BY_NOTHING);
    }
    return NULL;
}

static size_t thread_count(void)
{
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? 2 : MIN(CPU_COUNT(&cpus), THREADS_MAX);
}

static void merge_counter(struct counter *into, const struct counter *other)
{
    rows_merge(into->rows, &into->sums, &other->sums);
    into->health.foreign_lines += other->health.foreign_lines;
    into->health.lost_events += other->health.lost_events;
    into->health.starts += other->health.starts;
    into->health.ends += other->health.ends;
    into->health.newer_version = MAX(into->health.newer_version, other->health.newer_version);
}

int trace_count(const char *path, enum stats_by by, struct stats *stats,
                struct trace_health *health, struct error *error)
{
    struct trace_input *input = trace_input_open(path, error);
    struct rows rows;

    if (!input)
        return -1;
    rows_init(&rows);

    /* Which fiber an id stands for depends on the lines before. */
    size_t wanted = by == STATS_BY_FIBER ? 1 : thread_count(), started = 0;
    AUTO_FREE struct counter *counters = xcalloc(wanted, sizeof *counters);
    for (; started < wanted; started++) {
        struct counter *counter = &counters[started];

        counter->by = by;
        counter->input = input;
        counter->rows = &rows;
        /* The first runs on this thread, and makes up for any that cannot be started. */
        if (started && pthread_create(&counter->thread, NULL, count_blocks, counter) != 0)
            break;
    }
    count_blocks(&counters[0]);
    for (size_t i = 1; i < started; i++)
        pthread_join(counters[i].thread, NULL);
    for (size_t i = 1; i < started; i++)
        merge_counter(&counters[0], &counters[i]);

    *stats = (struct stats){.by = by};
    *health = counters[0].health;
    rows_collect(&rows, &counters[0].sums, stats);
    lives_release(&counters[0].lives);
    rows_release(&rows);
    stats->lines = health->good_lines = stats->all.count;
    if (trace_input_close(input, health, error) < 0) {
        stats_release(stats);
        return -1;
    }
    stats->skipped_lines = trace_health_skipped(health);
    stats->lost_events = health->lost_events;
    stats->is_incomplete = health->cut_lines || health->is_gzip_cut || health->is_gzip_damaged ||
                           health->ends < health->starts;
    return 0;
}
