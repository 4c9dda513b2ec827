#include "cli/serve_options.h"

#include <limits.h>
#include <string.h>

#include "cli/values.h"

#define GROUPS_MOST 4000

static int add_word(struct serve_words *words, const char *value, struct error *error)
{
    if (words->count == SERVE_WORDS_MAX)
        return expected(error, "at most %d of these", SERVE_WORDS_MAX);
    words->items[words->count++] = value;
    return 0;
}

int serve_options_add_pid(struct options *options, const char *value, struct error *error)
{
    struct selection *selection = &options->serve.selection;
    uint64_t pid;

    if (!values_integer(value, 1, INT_MAX, &pid))
        return expected(error, "one process id; repeat -p for more, or use --name");
    if (selection->pid_count == SERVE_PIDS_MAX)
        return expected(error, "at most %d processes", SERVE_PIDS_MAX);
    selection->pids[selection->pid_count++] = (pid_t)pid;
    return 0;
}

int serve_options_add_name(struct options *options, const char *value, struct error *error)
{
    if (!*value)
        return expected(error, "a command's name or a shell pattern, such as 'api-*'");
    return add_word(&options->serve.selection.names, value, error);
}

int serve_options_add_cgroup(struct options *options, const char *value, struct error *error)
{
    if (*value != '/')
        return expected(error, "a path from the root, such as /system.slice/app.service");
    return add_word(&options->serve.selection.cgroups, value, error);
}

int serve_options_add_host(struct options *options, const char *value, struct error *error)
{
    if (!*value || strpbrk(value, ":/* "))
        return expected(error, "one host name, with no scheme, port or wildcard");
    return add_word(&options->serve.hosts, value, error);
}

int serve_options_set_listen(struct options *options, const char *value, struct error *error)
{
    (void)error;
    options->serve.listen = value;
    return 0;
}

int serve_options_set_max_groups(struct options *options, const char *value, struct error *error)
{
    uint64_t count;

    if (!values_integer(value, 1, GROUPS_MOST, &count))
        return expected(error, "1 to %d groups", GROUPS_MOST);
    options->serve.groups_max = count;
    return 0;
}
