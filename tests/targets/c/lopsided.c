/*
 * A runtime with two workers and no stealing. `lopsided N` gives the second worker N of its six
 * fibers, prints "ready", and runs them in turn from the first line of input until the input ends.
 */
#include <fiberprof/probes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FIBERS 6
#define SLICE_NS 1000000

struct share {
    long first, count;
};

static long now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *work(void *argument)
{
    const struct share *share = argument;

    pthread_setname_np(pthread_self(), share->first ? "second" : "first");
    while (share->count == 0) {
        FIBERPROF_WORKER(FIBERPROF_WORKER_PARKING, 0);
        usleep(50000);
    }
    for (long i = 0; i < share->count; i++)
        FIBERPROF_READY(1 + share->first + i);
    for (long turn = 0;; turn++) {
        long fiber = 1 + share->first + turn % share->count;

        FIBERPROF_RUN(fiber, "task");
        for (long end_ns = now_ns() + SLICE_NS; now_ns() < end_ns;)
            continue;
        FIBERPROF_STOP(fiber, FIBERPROF_STOP_YIELD);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    long second = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    static struct share shares[2];
    pthread_t thread;

    shares[0] = (struct share){0, FIBERS - second};
    shares[1] = (struct share){FIBERS - second, second};
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 2; i++)
        pthread_create(&thread, NULL, work, &shares[i]);
    while (getchar() != EOF)
        continue;
    return 0;
}
