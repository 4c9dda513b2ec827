#include "capture/dumper.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/watch.h"
#include "output/dump_write.h"

static void write_dump(const struct options *options, struct dump *dump, FILE *out, bool color)
{
    dump_finish(dump);
    if (options->format == FORMAT_JSON)
        dump_write_json(out, dump, options->ranking.top);
    else
        dump_write_text(out, dump, options->ranking.top, color);
    if (options->format == FORMAT_JSON && options->group && !dump->fibers.count)
        notice("no fiber matched --group; a dump without it shows the groups");
}

static int watch_and_write(const struct options *options, struct dump *dump)
{
    struct watch watch;

    if (watch_begin(&watch, options, (struct session_options){0})) {
        watch_wait(&watch, INT64_MAX);
        session_dump_seen(watch.session, dump);
        session_end(watch.session);
        write_dump(options, dump, watch.out, watch.color);
        watch_flush(&watch);
    }
    return watch_end(&watch);
}

static int write_listed(const struct options *options, struct dump *dump)
{
    struct error error = {0};
    bool color;
    FILE *out = invocation_open_output(options, &color, &error);

    if (out) {
        write_dump(options, dump, out, color);
        invocation_flush(options, out, &error);
    }
    return invocation_end(out, NULL, &error);
}

int dump_command(const struct options *options)
{
    struct dump dump = {.filter = {options->fiber, {.text = options->group}}};
    struct runtime_options runtime = options->runtime;
    struct error error;
    int status;

    runtime.is_introduced = true;
    invocation_catch_signals();
    switch (dumper_read(options->pid, runtime, invocation_is_interrupted, &dump, &error)) {
    case DUMPER_DONE:
        status = write_listed(options, &dump);
        break;
    case DUMPER_CANNOT_LIST:
        status = watch_and_write(options, &dump);
        break;
    default:
        children_explain(options, &error);
        notice("%s", error.message);
        status = error.status;
    }
    dump_release(&dump);
    return status;
}
