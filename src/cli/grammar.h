/* The commands and options as tables, which both the parser and the help read. */
#pragma once

#include "cli/options.h"

#define BIT(number) (1U << (number))

struct command_spec {
    const char *name; /* NULL for the default command */
    enum command command;
    bool needs_target; /* either -p or "-- CMD"; without this, "-- CMD" is not taken */
    unsigned formats;  /* BIT(format) of each that it writes */
    const char *summary;
};

struct option_spec {
    const char *name;
    char letter;       /* 0 if it has none */
    unsigned commands; /* BIT(command) of each that takes it */
    const char *value; /* as the help calls it; NULL if it takes none */
    /* On failure, the message says what was expected; the parser adds the option and its value. */
    int (*set)(struct options *options, const char *value, struct error *error);
    size_t flag_offset; /* if it takes no value: the bool in struct options that it sets */
    const char *help;   /* follows the list of choices, for --format and --runtime */
};

/* Each ends with a zeroed entry. */
extern const struct command_spec grammar_commands[];
extern const struct option_spec grammar_options[];

const struct command_spec *grammar_command(enum command command);

static inline bool grammar_reads_file(enum command command)
{
    return command == COMMAND_STATS || command == COMMAND_CONVERT;
}

/* "a, b or c", for the caller to free. */
char *grammar_list_formats(unsigned formats);
char *grammar_list_runtimes(void);
