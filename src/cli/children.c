#include "cli/children.h"

#include <stdlib.h>

#include "base/text.h"
#include "runtimes/detect.h"
#include "target/proc/descendants.h"

#define EXAMINED_MAX 64
#define NAMED_MAX 3

static void keep_failure(struct run *run, const struct error *failure)
{
    if (run->child_failure.status == STATUS_OK)
        run->child_failure = *failure;
}

static void tell_failure(struct run *run, const struct child *child)
{
    notice("%s %s (pid %d): %s", child->is_announced ? "stopped measuring" : "left out",
           child->status.command, child->pid, child->status.error.message);
    keep_failure(run, &child->status.error);
}

void children_take_news(struct run *run)
{
    for (struct child *child; (child = process_tree_next_news(run->tree));) {
        if (!child->status.runtime) {
            tell_failure(run, child);
            process_tree_drop(run->tree, child);
        } else if (!child->is_announced) {
            *vec_push(&run->children) = child;
            run_announce(run, &child->status, child->pid);
            child->is_announced = run->has_measured_child = true;
        }
    }
}

void children_finish_ended(struct run *run)
{
    size_t kept = 0;

    vec_each (place, &run->children) {
        struct child *child = *place;

        if (child->status.state < TRACKER_ENDED) {
            run->children.items[kept++] = child;
            continue;
        }
        if (child->status.state == TRACKER_FAILED)
            tell_failure(run, child);
        if (run->on_child_end)
            run->on_child_end(run, child);
        process_tree_drop(run->tree, child);
    }
    run->children.count = kept;
}

void children_stop(struct run *run)
{
    if (!run->tree || run->have_children_ended)
        return;
    run->have_children_ended = true;
    process_tree_end(run->tree);
    children_take_news(run);

    const struct tree_omissions *omitted = process_tree_omissions(run->tree);
    struct error failure = omitted->failure;

    if (omitted->has_late_starts)
        notice("some descendants could not safely be stopped as they started, so their first "
               "moments are not in the reports, and any that ended at once was missed");
    if (!omitted->lost)
        return;
    if (failure.status == STATUS_OK)
        error_set(&failure, STATUS_FAILED,
                  "at most %d can be measured at once, or wait for their summary to be read; give "
                  "-p a process further down the tree",
                  TREE_MEASURED_MAX);
    notice("left out %zu descendant%s: %s", omitted->lost, text_plural(omitted->lost),
           failure.message);
    keep_failure(run, &failure);
}

/* "go in NAME (pid N)", or NULL if it has nothing that --children would measure. */
static char *describe(pid_t pid, const struct runtime_options *wanted)
{
    struct error ignored;
    struct process *process = process_open(pid, &ignored);
    const char *runtime = process && !runtime_is_build_tool(process)
                              ? runtime_detect(process, wanted, &ignored)
                              : NULL;
    char *text = runtime ? xasprintf("%s in %s (pid %d)", runtime, process->command, pid) : NULL;

    process_close(process);
    return text;
}

char *children_hint(const struct options *options, pid_t pid)
{
    struct runtime_options wanted = {.name = options->runtime.name, .use = RUNTIME_NAMES};
    AUTO_FREE pid_list all = descendants_of(pid);
    size_t count = 0;
    pid_t first = 0;
    struct memstream stream;
    FILE *out = memstream_open(&stream);

    fputs("its descendants have a runtime: ", out);
    for (size_t i = 0; i < all.count && i < EXAMINED_MAX && count <= NAMED_MAX; i++) {
        AUTO_FREE char *child = describe(all.items[i], &wanted);

        if (child && count++ < NAMED_MAX)
            fprintf(out, "%s%s", first ? ", " : "", child);
        first = first ?: child ? all.items[i] : 0;
    }
    fprintf(out, "%s; ", count > NAMED_MAX ? " and more" : "");
    if (options->command == COMMAND_REPORT)
        fputs(options->argv ? "leave out --no-children" : "add --children", out);
    else
        fprintf(out, "use -p %d", first);
    char *text = memstream_close(&stream);
    if (count)
        return text;
    free(text);
    return NULL;
}

void children_explain(const struct options *options, struct error *error)
{
    if (error->status != STATUS_NO_RUNTIME || !options->pid || options->follows_children)
        return;

    struct error ignored;
    struct process *process = process_open(options->pid, &ignored);
    bool has_own = process && runtime_detect(process, &options->runtime, &ignored);
    AUTO_FREE char *hint = process && !has_own ? children_hint(options, options->pid) : NULL;

    if (hint)
        error_set(error, STATUS_NO_RUNTIME, "no supported runtime in %s (pid %d), but %s",
                  process->command, process->pid, hint);
    process_close(process);
}
