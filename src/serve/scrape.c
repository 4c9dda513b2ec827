/* /metrics: the targets' counters, and the daemon's own. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "output/prometheus/exposition.h"
#include "output/prometheus/prometheus.h"
#include "serve/state.h"
#include "target/proc/procfs.h"

#define NOT_KNOWN (-1)

static double count_descriptors(void)
{
    DIR *dir = opendir("/proc/self/fd");
    int count = -1; /* that of the listing itself */

    if (!dir)
        return NOT_KNOWN;
    for (const struct dirent *entry; (entry = readdir(dir));)
        count += entry->d_name[0] != '.';
    closedir(dir);
    return count;
}

static double resident_bytes(void)
{
    char sizes[128];

    procfs_read(AT_FDCWD, "/proc/self/statm", sizes, sizeof sizes);
    const char *second = strchr(sizes, ' ');
    return second ? (double)strtol(second, NULL, 10) * (double)sysconf(_SC_PAGESIZE) : NOT_KNOWN;
}

static void write_own(FILE *out, const struct daemon *daemon)
{
    struct discovery_counts discovery = discovery_count(daemon->discovery);
    const struct connections *clients = server_connections(daemon->server);
    const struct {
        const char *name;
        double value;
        const char *help;
    } figures[] = {
        {"targets", (double)daemon->targets.count, "Processes that are being measured."},
        {"targets_left_out", (double)discovery.left_out,
         "Processes that are selected but not measured, mostly for want of a runtime."},
        {"target_failures_total", (double)discovery.failures,
         "Times that attaching or measuring failed, other than for want of a runtime."},
        {"daemon_cpu_seconds_total", (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9,
         "The daemon's own CPU time."},
        {"daemon_resident_memory_bytes", resident_bytes(), "The daemon's resident memory."},
        {"daemon_open_fds", count_descriptors(), "The daemon's open descriptors."},
        {"daemon_connections", (double)clients->open.count, "Open connections."},
        {"daemon_websockets", (double)daemon->subscribers.count, "Those that are WebSockets."},
        {"daemon_jobs", (double)daemon->jobs.count, "Profiles and requests for scopes under way."},
        {"daemon_refused_requests_total", (double)clients->refused, "Requests that got an error."},
        {"daemon_dropped_clients_total", (double)clients->dropped,
         "Clients that stalled or broke a limit."},
    };

    exposition_sample(&(struct family){out, "build_info", "gauge", "1, with the version.", false},
                      "", "version=\"" FIBERPROF_VERSION "\"", "", 1);
    for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
        const char *type = strstr(figures[i].name, "_total") ? "counter" : "gauge";

        if (figures[i].value >= 0)
            exposition_sample(&(struct family){out, figures[i].name, type, figures[i].help, false},
                              "", "", "", figures[i].value);
    }
}

struct refused_series {
    struct family family;
    size_t count;
};

static void write_refused(pid_t pid, const char *command, void *context)
{
    struct refused_series *series = context;

    if (series->count++ >= SERVE_PIDS_MAX)
        return;

    AUTO_FREE char *labels = exposition_add_label(xasprintf("pid=\"%d\"", pid), "process", command);
    exposition_sample(&series->family, "", labels, "", 1);
}

struct packet *scrape_write(const struct daemon *daemon)
{
    struct packet *packet = packet_new();
    AUTO_FREE VEC(struct prometheus_target) targets = {0};
    struct refused_series refused = {
        .family = {packet->out, "target_refused", "gauge",
                   "1 for each selected process whose runtime cannot be measured.", false}};

    vec_each (target, &daemon->targets) {
        const struct session_status *status = &target->discovered->status;

        *vec_push(&targets) = (struct prometheus_target){
            target->labels, status->runtime, status->runtime_version, &target->counters};
    }
    if (targets.count)
        prometheus_write(packet->out, targets.items, targets.count);
    discovery_each_refused(daemon->discovery, write_refused, &refused);
    write_own(packet->out, daemon);
    return packet_seal(packet);
}
