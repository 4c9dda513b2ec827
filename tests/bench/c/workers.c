/*
 * Two loads that obey standard input as the demo does: count, pause, resume.
 *
 * relay: two workers wake each other and block, inside a fiber. Each slice is an OS switch.
 * paced: a million slices a second. They last a fixed time on the clock, so their rate does not
 *        depend on the CPU's speed, and falls only by the time taken from the worker.
 */
#include <err.h>
#include <fiberprof/probes.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"

#define FIBERS_PER_WORKER 16
#define PACED_SLICE_NS 930 /* reading the clock takes the rest of a microsecond */

struct runner {
    uint64_t first_id;
    int inbox, outbox;
};

static _Atomic uint64_t slices;
static atomic_bool is_paused;
static sem_t resumed;

static uint64_t next_fiber(uint64_t first_id, uint64_t turn)
{
    while (is_paused)
        sem_wait(&resumed);
    slices++;
    return first_id + turn % FIBERS_PER_WORKER;
}

static void *relay(void *argument)
{
    const struct runner *runner = argument;

    for (uint64_t turn = 0;; turn++) {
        uint64_t id = next_fiber(runner->first_id, turn);
        eventfd_t baton;

        FIBERPROF_RUN(id, "relay");
        if (eventfd_read(runner->inbox, &baton) < 0 || eventfd_write(runner->outbox, baton) < 0)
            err(1, "cannot pass the baton");
        FIBERPROF_STOP(id, FIBERPROF_STOP_YIELD);
    }
    return NULL;
}

static void *pace(void *unused)
{
    for (uint64_t turn = 0;; turn++) {
        uint64_t id = next_fiber(1, turn);

        FIBERPROF_RUN(id, "paced");
        for (int64_t end_ns = now_ns() + PACED_SLICE_NS; now_ns() < end_ns;)
            continue;
        FIBERPROF_STOP(id, FIBERPROF_STOP_YIELD);
    }
    return unused;
}

static void start_worker(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, function, argument) != 0)
        errx(1, "cannot start a worker");
}

static void start_relay(void)
{
    static struct runner runners[2];
    int there = eventfd(1, 0), back = eventfd(0, 0);

    runners[0] = (struct runner){1, there, back};
    runners[1] = (struct runner){1 + FIBERS_PER_WORKER, back, there};
    start_worker(relay, &runners[0]);
    start_worker(relay, &runners[1]);
}

int main(int argc, char **argv)
{
    sem_init(&resumed, 0, 0);
    if (argc == 2 && strcmp(argv[1], "relay") == 0)
        start_relay();
    else if (argc == 2 && strcmp(argv[1], "paced") == 0)
        start_worker(pace, NULL);
    else
        errx(2, "usage: workers relay | paced");

    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("running");
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        if (strcmp(line, "count\n") == 0) {
            printf("{\"time_ns\":%" PRId64 ",\"slices\":%" PRIu64 "}\n", now_ns(), slices);
        } else if (strcmp(line, "pause\n") == 0) {
            is_paused = true;
        } else if (strcmp(line, "resume\n") == 0) {
            is_paused = false;
            sem_post(&resumed);
            sem_post(&resumed);
        } else {
            errx(2, "the commands are count, pause and resume");
        }
    }
    return 0;
}
