#include "packaging/manual/choices.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/report/finding.h"

#define NONSENSE "\1"
#define WORD_MAX 64

struct emulator {
    enum command command;
    const struct option_spec *option;
    struct error error;
    struct choices found;
};

static bool accepts(struct emulator *emulator, const char *value)
{
    struct options options = {.command = emulator->command};

    return emulator->option->set(&options, value, &emulator->error) == 0;
}

static void add(struct choices *choices, const char *word, const char *ending)
{
    size_t used = strlen(choices->words);
    char *have = xasprintf(" %s ", choices->words), *wanted = xasprintf(" %s%s ", word, ending);

    if (!strstr(have, wanted))
        snprintf(choices->words + used, sizeof choices->words - used, "%s%s%s", used ? " " : "",
                 word, ending);
    free(have);
    free(wanted);
}

static void try_word(struct emulator *emulator, const char *word)
{
    char longer[2 * WORD_MAX + 2];

    snprintf(longer, sizeof longer, "%s:x", word);
    if (accepts(emulator, longer))
        add(&emulator->found, word, ":");
    if (!accepts(emulator, word))
        return;
    add(&emulator->found, word, "");
    snprintf(longer, sizeof longer, "%s,%s", word, word);
    if (accepts(emulator, longer))
        emulator->found.kind = CHOICE_LIST;
}

static void try_words_in(struct emulator *emulator, const char *text)
{
    while (*text) {
        int length = (int)strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-");
        char word[WORD_MAX];

        snprintf(word, sizeof word, "%.*s", length, text);
        if (islower((unsigned char)*word))
            try_word(emulator, word);
        text += length ?: 1;
    }
}

static bool takes(const struct option_spec *option, const char *value)
{
    return strcmp(option->value, value) == 0;
}

struct choices choices_of(const struct command_spec *command, const struct option_spec *option)
{
    struct emulator emulator = {command->command, option, .found.kind = CHOICE_WORD};

    if (!option->value)
        return (struct choices){.kind = CHOICE_NONE};
    if (takes(option, "FILE") || takes(option, "PATH"))
        return (struct choices){.kind = CHOICE_FILE};
    if (takes(option, "PID"))
        return (struct choices){.kind = CHOICE_PID};
    if (accepts(&emulator, NONSENSE))
        return (struct choices){.kind = CHOICE_ANY};

    /* A refusal names the choices, unless they are too many: the metrics, or the findings. */
    struct error refusal = emulator.error;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        try_word(&emulator, metric_table[metric].name);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (takes(option, "K=V"))
            add(&emulator.found, finding_table[kind].name, "=");
        try_word(&emulator, finding_table[kind].name);
    }
    try_words_in(&emulator, refusal.message);
    try_words_in(&emulator, option->help);
    if (!emulator.found.words[0])
        emulator.found.kind = CHOICE_ANY;
    return emulator.found;
}
