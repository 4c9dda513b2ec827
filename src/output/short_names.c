#include "output/short_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "output/width.h"

#define WORD_ENDS " $&()*,-./:<>@[]_{}"

/* Every name of the set, by its number, in so many columns. */
struct short_width {
    int columns;
    size_t count;
    char **texts;
};

struct candidate {
    char *whole; /* printable */
    char **text;
};

uint32_t short_names_add(struct short_names *names, const char *name)
{
    name = name ?: "(unnamed)";
    return intern_add(&names->whole, name, strlen(name));
}

struct short_names short_names_of(const struct snapshot *snapshot)
{
    struct short_names names = {0};

    vec_each (group, &snapshot->groups.shown)
        short_names_add(&names, group->name);
    vec_each (finding, &snapshot->findings)
        short_names_add(&names, finding->subject);
    return names;
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Where the first character starts in which the two differ. */
static size_t first_difference(const char *name, const char *other)
{
    size_t at = 0;

    while (name[at] && name[at] == other[at])
        at++;
    while (at > 0 && is_continuation(name[at]))
        at--;
    return at;
}

/* The start of the word that holds `at`, but no earlier than `first` nor `reach` bytes back. */
static const char *word_start(const char *first, const char *at, int reach)
{
    const char *start = at;

    while (start > first && at - start < reach && !strchr(WORD_ENDS, start[-1]))
        start--;
    while (is_continuation(*start))
        start++;
    return start;
}

/* Up to `word_columns` of each word that has a marked byte, and then as much of the end as fits. */
static char *join_words(const char *name, const bool *marks, int word_columns, int columns)
{
    const char *shown = name; /* all before this is written or left out */
    size_t length = strlen(name);
    char *text = xcalloc(length + 1, sizeof WIDTH_ELLIPSIS), *end = text;

    for (const char *at = name; at < name + length; at++) {
        if (!marks[at - name] || at < shown)
            continue;

        const char *start = word_start(shown, at, word_columns * 2 / 3);
        const char *stop = width_head_end(start, word_columns);

        stop = MIN(stop, at + 1 + strcspn(at + 1, WORD_ENDS));
        end = mempcpy(stpcpy(end, start > shown ? WIDTH_ELLIPSIS : ""), start, stop - start);
        shown = stop;
    }

    int room = columns - width_of(text);
    const char *tail = width_of(shown) <= room ? shown : width_tail_start(shown, MAX(room - 1, 0));
    stpcpy(stpcpy(end, tail > shown ? WIDTH_ELLIPSIS : ""), tail);
    return text;
}

/* Shortens a name to the words in which it differs from its lookalikes. NULL if they do not fit. */
static char *show_differences(const char *name, const struct candidate *lookalikes, size_t count,
                              int columns)
{
    AUTO_FREE bool *marks = xcalloc(strlen(name) + 1, sizeof *marks);

    for (size_t i = 0; i < count; i++)
        marks[first_difference(name, lookalikes[i].whole)] = true;
    for (int word_columns = columns * 2 / 3; word_columns > 0; word_columns--) {
        char *text = join_words(name, marks, word_columns, columns);

        if (width_of(text) <= columns)
            return text;
        free(text);
    }
    return NULL;
}

static int by_text_and_whole(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;

    return strcmp(*left->text, *right->text) ?: strcmp(left->whole, right->whole);
}

static void replace(char **text, char *better)
{
    if (!better)
        return;
    free(*text);
    *text = better;
}

static void part_by_differences(struct candidate *lookalikes, size_t count, int columns)
{
    for (size_t i = 0; i < count; i++)
        replace(lookalikes[i].text,
                show_differences(lookalikes[i].whole, lookalikes, count, columns));
}

/* The last resort, as for names that differ only in how often a part repeats. */
static void part_by_numbers(struct candidate *lookalikes, size_t count, int columns)
{
    for (size_t i = 0; i < count; i++) {
        int room = columns - snprintf(NULL, 0, " #%zu", i + 1);
        AUTO_FREE char *shorter = width_fit(*lookalikes[i].text, MAX(room, 1));

        replace(lookalikes[i].text, room > 0 ? xasprintf("%s #%zu", shorter, i + 1) : NULL);
    }
}

/* Calls `part` for each run of lookalikes: names whose short forms are equal so far. */
static void part_lookalikes(struct candidate *all, size_t count, int columns,
                            void (*part)(struct candidate *lookalikes, size_t count, int columns))
{
    qsort(all, count, sizeof *all, by_text_and_whole);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(*all[end].text, *all[first].text) == 0)
            end++;
        if (end - first > 1)
            part(all + first, end - first, columns);
    }
}

static struct short_width fit_all(const struct intern *whole, int columns)
{
    size_t count = intern_count(whole);
    struct short_width width = {columns, count, xcalloc(count, sizeof *width.texts)};
    AUTO_FREE struct candidate *all = xcalloc(count, sizeof *all);

    for (size_t i = 0; i < count; i++) {
        width.texts[i] = width_fit(intern_bytes(whole, i), columns);
        all[i] = (struct candidate){text_printable(intern_bytes(whole, i)), &width.texts[i]};
    }
    part_lookalikes(all, count, columns, part_by_differences);
    part_lookalikes(all, count, columns, part_by_numbers);
    for (size_t i = 0; i < count; i++)
        free(all[i].whole);
    return width;
}

const char *short_names_fit(struct short_names *names, const char *name, int columns)
{
    uint32_t number = short_names_add(names, name);

    vec_each (width, &names->widths) {
        if (width->columns == columns && number < width->count)
            return width->texts[number];
    }

    struct short_width width = fit_all(&names->whole, columns);
    *vec_push(&names->widths) = width;
    return width.texts[number];
}

void short_names_release(struct short_names *names)
{
    vec_each (width, &names->widths) {
        for (size_t i = 0; i < width->count; i++)
            free(width->texts[i]);
        free(width->texts);
    }
    free(names->widths.items);
    intern_clear(&names->whole);
}
