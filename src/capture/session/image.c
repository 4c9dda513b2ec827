#include "capture/session/image.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/verbose.h"
#include "runtimes/detect.h"
#include "runtimes/ldso_sites.h"

/* Scans of the mappings that find no new file may take a thousandth of a core, after the first 10
 * ms. A JIT compiler can ask for thousands of them a second. */
#define RESCAN_NS_PER_TOKEN 1000
#define RESCAN_DEPTH_NS (10 * NS_PER_MS * RESCAN_NS_PER_TOKEN)

struct image *image_new(const struct session_options *setup, struct error *error)
{
    struct target *target =
        loader_add_target(setup->loader, setup->pid, setup->holds, setup->bell_fd, error);
    if (!target)
        return NULL;

    struct image *image = xcalloc(1, sizeof *image);
    *image = (struct image){setup, target, .start_ns = now_ns(), .costs = setup->shared_bpf->costs,
                            .ldso = loader_probes(setup->loader, "ldso_hook", setup->pid)};
    return image;
}

/* Without this, a runtime in a library is still found, only a moment after it has started. */
static void probe_ldso(struct image *image)
{
    vec_each (module, &image->process->modules) {
        struct probe_site sites[LDSO_SITES_MAX] = {0};
        struct error ignored;

        probes_attach(&image->ldso, sites, ldso_sites_find(*module, sites), SITES_ALL, &ignored);
    }
}

static void publish_config(struct image *image)
{
    const struct runtime *runtime = image->runtime;

    image->target->config = runtime->config;
    image->target->news.unread_queue_ns = 0; /* the layout may have been missing until now */
    image->target->settings.preempts = runtime->adapter->advice->preempts;
    image->target->settings.long_slice_ns = (uint64_t)finding_threshold(
        &image->setup->thresholds, runtime->adapter->advice, FINDING_LONG_SLICE);
    image->target->settings.is_readable = (runtime->abilities & SHOWS_CURRENT_FIBER) != 0;
    image->target->settings.shows_ready = (runtime->abilities & SHOWS_READY) != 0;
    image->target->settings.shows_queues =
        runtime->abilities & SHOWS_QUEUES && !image->setup->stacks && !image->setup->tracer;
    __atomic_store_n(&image->target->settings.runtime, runtime->adapter->id, __ATOMIC_SEQ_CST);
}

void image_refresh(struct image *image)
{
    if (runtime_refresh(image->runtime))
        publish_config(image);
}

static void try_watchpoints(struct image *image)
{
    struct runtime *runtime = image->runtime;

    if (runtime->watchpoints && image->setup->governor.mode != MODE_SAMPLE &&
        calibrate_watchpoints(&image->costs, &runtime->why_no_sites) < 0)
        runtime->watchpoints = NULL;
}

/* Settles for less than the mode asks for, where probes cannot be had. */
static int choose_mode(const struct image *image, struct governor_options *options,
                       struct error *error)
{
    /* Single uprobes come off one after another, with an RCU grace period each. So a quiet target
     * that turned busy would trap for most of a second. */
    static const struct error slow_probes = {
        .status = STATUS_HOST,
        .message = "this kernel has no multi-uprobe links that filter by process, so probes come "
                   "off too slowly for any budget; --budget 100 leaves them on"};
    static atomic_bool has_told_of_kernel;
    const struct runtime *runtime = image->runtime;
    bool is_slow = options->mode == MODE_AUTO && !runtime->watchpoints &&
                   !image->setup->loader->objects.has_multi_links;
    const struct error *why = runtime_has_sites(runtime) ? &slow_probes : &runtime->why_no_sites;

    if (runtime_has_sites(runtime) && (!is_slow || options->budget >= 1)) {
        options->mode = is_slow ? MODE_EXACT : options->mode;
        return 0;
    }
    if (options->mode == MODE_EXACT || !(runtime->abilities & SHOWS_CURRENT_FIBER) ||
        stacks_need_probes(image->setup->stacks)) {
        *error = *why;
        return -1;
    }
    if (options->mode == MODE_AUTO &&
        (why != &slow_probes || !atomic_exchange(&has_told_of_kernel, true)))
        notice("only sampling: %s", why->message);
    options->mode = MODE_SAMPLE;
    return 0;
}

static int start_measuring(struct image *image, struct error *error)
{
    const struct session_options *setup = image->setup;
    struct governor_options options = setup->governor;

    if (loader_set_runtime(setup->loader, image->target, setup->pid, image->runtime->adapter->id,
                           error) < 0)
        return -1;
    try_watchpoints(image);
    if (setup->stacks && stacks_begin_image(setup->stacks, setup->loader, image->target,
                                            image->runtime, &options, error) < 0)
        return -1;
    if (setup->tracer && tracer_prepare_image(setup->tracer, image->runtime, &options, error) < 0)
        return -1;
    if (!setup->stacks && !setup->tracer && options.mode == MODE_SAMPLE &&
        !(image->runtime->abilities & SHOWS_CURRENT_FIBER))
        return fail(
            error, STATUS_NO_RUNTIME,
            "cannot sample %s: its runtime shows its fibers through probes alone; use --mode "
            "auto, or build it with fiberprof/probes.h",
            image->process->command);
    if (choose_mode(image, &options, error) < 0)
        return -1;
    if (!(image->runtime->abilities & SHOWS_CURRENT_FIBER) && !setup->holds && !setup->stacks)
        notice("this runtime shows its fibers through probes alone, so a fiber that is running "
               "already will show only once it stops");
    runtime_introduce(image->runtime);
    if (image->runtime->remark && !setup->holds)
        notice("%s", image->runtime->remark);
    image->reader = reader_new(setup->loader, image->target, image->runtime, setup->aggregator);
    image->target->settings.groups_change = setup->runtime.label_key != NULL;
    image->target->settings.reuses_ids = (image->runtime->abilities & REUSES_IDS) != 0;
    publish_config(image);
    image->governor = governor_start(&options, &image->costs, setup->loader, image->target,
                                     image->runtime, image->reader, error);
    if (!image->governor)
        return -1;
    image->target->settings.is_measured = true;
    verbose("measuring pid %d: probes %s, scheduler hooks %s, samples %s", setup->pid,
            image->target->window.probing ? "on" : "off",
            image->target->gaps.are_followed ? "on" : "off",
            image->target->settings.is_sampled ? "on" : "off");
    return tracer_begin_image(setup->tracer, setup->loader, image->target, image->runtime,
                              image->reader, error);
}

static int add_modules(struct image *image, size_t first, struct error *error)
{
    struct runtime *runtime = image->runtime;
    size_t known_sites = runtime->sites.count;
    bool was_probed = !runtime->why_no_sites.status;
    int result = 0;

    for (size_t i = first; i < image->process->modules.count; i++)
        reader_forget_groups_in(image->reader, image->process->modules.items[i]);
    for (size_t i = first; result == 0 && i < image->process->modules.count; i++)
        result = runtime_add_module(runtime, image->process->modules.items[i], error);
    runtime_name_others_from(runtime, first);
    if (result < 0)
        return -1;
    publish_config(image);
    if (was_probed && runtime->why_no_sites.status)
        return governor_give_up_probes(image->governor, &runtime->why_no_sites, error);
    if (runtime->sites.count == known_sites)
        return 0;
    return governor_add_sites(image->governor, known_sites, error);
}

static bool has_new_file(const struct modules *modules, size_t first)
{
    for (size_t i = first; i < modules->count; i++) {
        if (!modules->items[i]->original)
            return true;
    }
    return false;
}

/* A token bucket, which a scan that finds a new file fills again. */
static void rescan(struct image *image)
{
    int64_t cpu_ns = thread_cpu_ns();
    size_t known = image->process->modules.count;

    process_scan_modules(image->process);
    if (has_new_file(&image->process->modules, known))
        image->rescans_paid_ns = 0;
    else
        image->rescans_paid_ns = MAX(image->rescans_paid_ns, now_ns()) +
                                 (thread_cpu_ns() - cpu_ns) * RESCAN_NS_PER_TOKEN;
    image->target->settings.rescan_at_ns = MAX(image->rescans_paid_ns - RESCAN_DEPTH_NS, 0);
}

enum open_result image_open_runtime(struct process *process, const struct runtime_options *options,
                                    struct runtime **out, struct error *error)
{
    enum open_result result = runtime_open(process, options, out, error);

    if (*out)
        verbose("read %s: %zu probe sites",
                (*out)->module ? (*out)->module->path : process->command, (*out)->sites.count);
    return result;
}

static int look(struct image *image, bool rescans, struct error *error)
{
    const struct session_options *setup = image->setup;
    size_t first = image->modules_seen;

    if (image->process) {
        if (rescans)
            rescan(image);
    } else {
        image->process = process_open(setup->pid, error);
        if (!image->process)
            return -1;
        if (setup->holds)
            probe_ldso(image);
    }
    if (!first)
        image->is_build_tool = runtime_is_build_tool(image->process);
    if (image->is_build_tool && setup->is_descendant)
        return 0;
    image->modules_seen = image->process->modules.count;
    if (image->modules_seen == first && !image->is_starting)
        return 0;
    stacks_see_new_code(setup->stacks);
    tracer_see_new_code(setup->tracer);
    if (image->runtime)
        return image->governor ? add_modules(image, first, error) : start_measuring(image, error);

    enum open_result opened =
        image_open_runtime(image->process, &setup->runtime, &image->runtime, error);
    if (opened == OPEN_REFUSED)
        return -1;
    image->is_starting = opened == OPEN_STARTING;
    return image->runtime ? start_measuring(image, error) : 0;
}

int image_look(struct image *image, bool rescans, struct error *error)
{
    int result = look(image, rescans, error);

    image->target->settings.is_examined |= result == 0 && !image->is_starting;
    return result;
}

void image_stop(struct image *image)
{
    image->target->settings.holds = HOLD_NEVER;
    probes_detach(&image->ldso);
    if (image->governor)
        governor_stop(image->governor);
    stacks_end_image(image->setup->stacks, image->target);
    tracer_end_image(image->setup->tracer, image->target);
}

bool image_is_released(struct image *image)
{
    return !probes_are_closing(&image->ldso) &&
           (!image->governor || !governor_is_closing(image->governor));
}

void image_free(struct image *image)
{
    struct loader *loader = image->setup->loader;

    image_stop(image);
    probes_release(&image->ldso);
    governor_free(image->governor);
    reader_free(image->reader);
    for (struct fiber_cursor cursor = {0};
         (image->target->news.has_execed || image->setup->is_descendant ||
          loader_is_shared(loader)) &&
         image->target->news.unlisted_fibers &&
         fiber_table_forget_unlisted(&loader->fibers, image->target, &cursor);)
        ;
    loader_remove_target(loader, image->target);
    runtime_close(image->runtime);
    process_close(image->process);
    free(image);
}
