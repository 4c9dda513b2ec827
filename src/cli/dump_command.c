#include "capture/dump/dumper.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/watch.h"
#include "output/dump/dump_write.h"

static void write_dump(const struct options *options, struct dump *dump, struct output *output)
{
    FILE *out = output_begin(output);

    dump_finish(dump);
    if (options->format == FORMAT_JSON)
        dump_write_json(out, dump, options->ranking.top);
    else
        dump_write_text(out, dump, options->ranking.top, output->color);
    if (options->format == FORMAT_JSON && options->group && !dump->fibers.count)
        notice("no fiber matched --group; a dump without it shows the groups");
}

static void take_dump(struct watch *watch, struct dump *dump)
{
    const struct options *options = watch->options;
    struct runtime_options runtime = options->runtime;
    struct error error;

    runtime.is_introduced = true;
    switch (dumper_read(options->pid, runtime, invocation_is_interrupted, dump, &error)) {
    case DUMPER_DONE:
        break;
    case DUMPER_CANNOT_LIST:
        if (!watch_attach(watch, options->pid, (struct session_options){0}))
            return;
        watch_wait(watch, INT64_MAX);
        session_dump_seen(watch->session, dump);
        session_end(watch->session);
        break;
    default:
        children_explain(options, &error);
        watch->error = error;
        return;
    }
    write_dump(options, dump, &watch->output);
}

int dump_command(const struct options *options)
{
    struct dump dump = {.filter = {options->fiber, {.text = options->group}}};
    struct watch watch = {.options = options};

    if (invocation_begin(options, &watch.output, &watch.launch, &watch.error) >= 0)
        take_dump(&watch, &dump);
    dump_release(&dump);
    return watch_end(&watch);
}
