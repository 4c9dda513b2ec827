#include "capture/kernel/probes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bpf/abi/target.h"
#include "capture/kernel/guard.h"
#include "capture/kernel/uprobe_link.h"

typedef VEC(struct uprobe_spot) spots;

static int fail_to_attach(const struct probes *probes, int link, const struct module *module,
                          struct error *error)
{
    if (link == -ESRCH)
        return fail(error, STATUS_NO_PROCESS, "process %d ended while we attached", probes->pid);
    if (link == -EPERM || link == -EACCES)
        return fail(error, STATUS_HOST, "cannot attach probes to %s: %s; run with sudo",
                    module->path, strerror(-link));
    return fail(error, STATUS_FAILED, "cannot attach probes to %s: %s; --mode sample needs none",
                module->path, strerror(-link));
}

/* Returns a negative errno if it fails. */
static int add_link(struct probes *probes, unsigned sources, const struct module *module,
                    const struct uprobe_spot *first, size_t count)
{
    struct lease_terms terms = {probes->target, sources, .program = probes->program};
    struct lease *lease = lease_new(probes->guard, terms);
    if (!lease)
        return -errno;

    /* By descriptor, since the file may be deleted or lie in another mount namespace. */
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", module->elf->fd);

    int link = probes->uses_multi_links
                   ? uprobe_link_many(probes->program, probes->pid, path, first, count)
                   : uprobe_link_one(probes->program, probes->pid, path, first);
    if (link < 0) {
        lease_cancel(lease);
        return link;
    }
    lease_hold(lease, link);
    *vec_push(&probes->links) = lease;
    return 0;
}

static int attach_in_module(struct probes *probes, enum site_choice choice,
                            const struct module *module, const spots *chosen, struct error *error)
{
    unsigned sources = (choice & SITES_HOT ? 1U << COST_PROBES : 0) |
                       (choice & SITES_STEAL ? 1U << COST_STEAL_PROBES : 0) |
                       (choice & SITES_GC ? 1U << COST_GC_PROBES : 0);
    size_t step = probes->uses_multi_links ? chosen->count : 1;

    for (size_t i = 0; i < chosen->count; i += step) {
        int result = add_link(probes, sources, module, &chosen->items[i], step);

        if (result < 0)
            return fail_to_attach(probes, result, module, error);
    }
    return 0;
}

static uint64_t cookie_for(const struct probes *probes, const struct probe_site *site)
{
    uint64_t target = probes->target ? probes->target->index : 0;

    return site->cookie | target << COOKIE_TARGET_SHIFT | (site->is_rare ? COOKIE_STANDING : 0) |
           (site->is_gc ? COOKIE_GC : 0) | (site->is_stepped ? COOKIE_STEPPED : 0);
}

static enum site_choice kind_of(const struct probe_site *site)
{
    if (site->is_rare)
        return site->is_gc ? SITES_GC : SITES_STEAL;
    return site->skips_bursts ? SITES_EXACT_ONLY : SITES_BURST;
}

int probes_attach(struct probes *probes, const struct probe_site *sites, size_t count,
                  enum site_choice choice, struct error *error)
{
    AUTO_FREE spots chosen = {0};
    int result = 0;

    probes->last_added = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct probe_site *site = &sites[i];

        if (choice & kind_of(site))
            *vec_push(&chosen) = (struct uprobe_spot){site->offset, site->semaphore_offset,
                                                      cookie_for(probes, site)};
        if (chosen.count && (i + 1 == count || sites[i + 1].module != site->module)) {
            result = attach_in_module(probes, choice, site->module, &chosen, error);
            probes->last_added += chosen.count;
            chosen.count = 0;
        }
    }
    return result;
}

void probes_detach(struct probes *probes)
{
    vec_each (lease, &probes->links) {
        lease_end(*lease);
        *vec_push(&probes->closing) = *lease;
    }
    probes->links.count = 0;
}

bool probes_are_closing(struct probes *probes)
{
    size_t kept = 0;

    vec_each (lease, &probes->closing) {
        if ((*lease)->state == LEASE_CLOSED)
            lease_free(*lease);
        else
            probes->closing.items[kept++] = *lease;
    }
    probes->closing.count = kept;
    if (kept)
        guard_keep_alive(probes->guard);
    return kept > 0;
}

void probes_release(struct probes *probes)
{
    probes_detach(probes);
    while (probes_are_closing(probes))
        usleep(2000);
    free(probes->links.items);
    free(probes->closing.items);
    *probes = (struct probes){0};
}
