#include "capture/dump/dumper.h"
#include "cli/children.h"
#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run.h"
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

static void take_dump(struct run *run, struct dump *dump)
{
    const struct options *options = run->options;
    struct runtime_options runtime = options->runtime;
    struct error error;

    runtime.is_introduced = true;
    switch (dumper_read(options->pid, runtime, invocation_is_interrupted, dump, &error)) {
    case DUMPER_DONE:
        break;
    case DUMPER_CANNOT_LIST:
        if (!run_open_process(run, options->pid, (struct session_options){0}) ||
            !run_await_load(run) || !run_attach(run))
            return;
        run_wait(run, INT64_MAX);
        session_dump_seen(run->session, dump);
        session_end(run->session);
        break;
    default:
        children_explain(options, &error);
        run->error = error;
        return;
    }
    write_dump(options, dump, &run->output);
}

int dump_command(const struct options *options)
{
    struct dump dump = {.filter = {options->fiber, {.text = options->group}}};
    struct run run = {.options = options};

    if (invocation_begin(options, &run.output, &run.launch, &run.error) >= 0)
        take_dump(&run, &dump);
    dump_release(&dump);
    return run_end(&run);
}
