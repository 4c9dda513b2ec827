#include "capture/probes.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bpf/abi.h"
#include "capture/uprobe_link.h"

#define CLOSER_STACK_BYTES ((size_t)128 * 1024)

typedef VEC(struct uprobe_spot) spots;

struct closing_link {
    int link;
    atomic_int *closing;
};

static int keep_link(struct probes *probes, int link, const struct module *module,
                     struct error *error)
{
    if (link >= 0) {
        *vec_push(&probes->links) = link;
        return 0;
    }
    if (link == -ESRCH)
        return fail(error, STATUS_NO_PROCESS, "process %d ended while we attached", probes->pid);
    if (link == -EPERM || link == -EACCES)
        return fail(error, STATUS_HOST, "cannot attach probes to %s: %s; run with sudo",
                    module->path, strerror(-link));
    return fail(error, STATUS_FAILED, "cannot attach probes to %s: %s; --mode sample needs none",
                module->path, strerror(-link));
}

static int attach_in_module(struct probes *probes, const struct module *module, const spots *chosen,
                            struct error *error)
{
    /* By descriptor, since the file may be deleted or lie in another mount namespace. */
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", elf_file_fd(module->elf));

    if (probes->uses_multi_links) {
        int link =
            uprobe_link_many(probes->program, probes->pid, path, chosen->items, chosen->count);
        return keep_link(probes, link, module, error);
    }
    vec_each (spot, chosen) {
        int link = uprobe_link_one(probes->program, probes->pid, path, spot);
        if (keep_link(probes, link, module, error) < 0)
            return -1;
    }
    return 0;
}

static uint64_t cookie_for(const struct probes *probes, const struct probe_site *site)
{
    return site->cookie | (uint64_t)probes->target << COOKIE_TARGET_SHIFT |
           (site->is_rare ? COOKIE_STANDING : 0) | (site->is_gc ? COOKIE_GC : 0) |
           (site->is_stepped ? COOKIE_STEPPED : 0);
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
    spots chosen = {0};
    int result = 0;

    probes->last_added = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct probe_site *site = &sites[i];

        if (choice & kind_of(site))
            *vec_push(&chosen) = (struct uprobe_spot){site->offset, site->semaphore_offset,
                                                      cookie_for(probes, site)};
        if (chosen.count && (i + 1 == count || sites[i + 1].module != site->module)) {
            result = attach_in_module(probes, site->module, &chosen, error);
            probes->last_added += chosen.count;
            chosen.count = 0;
        }
    }
    free(chosen.items);
    return result;
}

static void *close_link(void *argument)
{
    struct closing_link job = *(struct closing_link *)argument;

    free(argument);
    close(job.link);
    atomic_fetch_sub(job.closing, 1);
    return NULL;
}

void probes_detach(struct probes *probes)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
    vec_each (link, &probes->links) {
        struct closing_link *job = xcalloc(1, sizeof *job);
        pthread_t thread;

        *job = (struct closing_link){*link, &probes->closing};
        atomic_fetch_add(&probes->closing, 1);
        if (pthread_create(&thread, &attributes, close_link, job) != 0)
            close_link(job);
    }
    probes->links.count = 0;
    pthread_attr_destroy(&attributes);
}

bool probes_are_closing(const struct probes *probes)
{
    return atomic_load(&probes->closing) > 0;
}

void probes_release(struct probes *probes)
{
    probes_detach(probes);
    while (probes_are_closing(probes))
        usleep(2000);
    free(probes->links.items);
    probes->links.items = NULL;
    probes->links.capacity = 0;
}
