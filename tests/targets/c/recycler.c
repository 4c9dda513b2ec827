/*
 * Gives every fiber the same id, and one of two names at random. Runs as many fibers as each line
 * of input says, and prints what each name has had. Each argument is a variation:
 *
 *   spawn    fires spawn and ready     buffer   the name is always at one address
 *   no-exit  never tells of an exit    unnamed  the second name is NULL
 *   steal    fires steal for `first`   nap      a `second` sleeps in the kernel too
 */
#include <fiberprof/probes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SLICE_NS 20000

static bool spawns, has_buffer, never_exits, has_unnamed, steals, naps;
static char buffer[16];

static long cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Returns its CPU time. */
static long run_fiber(bool is_second)
{
    const char *name = !is_second ? "first" : has_unnamed ? NULL : "second";

    if (has_buffer && name)
        name = memcpy(buffer, name, strlen(name) + 1);
    if (spawns) {
        FIBERPROF_SPAWN(buffer, 0, name);
        FIBERPROF_READY(buffer);
    }
    if (steals && !is_second && random() % 32 == 0)
        FIBERPROF_STEAL(buffer, 1);
    FIBERPROF_RUN(buffer, name);

    long start_ns = cpu_ns(), spent_ns;
    if (naps && is_second && random() % 256 == 0)
        usleep(1000);
    while ((spent_ns = cpu_ns() - start_ns) < SLICE_NS)
        continue;
    FIBERPROF_STOP(buffer, never_exits ? FIBERPROF_STOP_PARKED : FIBERPROF_STOP_EXIT);
    return spent_ns;
}

int main(int argc, char **argv)
{
    char line[32];

    for (int i = 1; i < argc; i++) {
        spawns |= strcmp(argv[i], "spawn") == 0;
        has_buffer |= strcmp(argv[i], "buffer") == 0;
        never_exits |= strcmp(argv[i], "no-exit") == 0;
        has_unnamed |= strcmp(argv[i], "unnamed") == 0;
        steals |= strcmp(argv[i], "steal") == 0;
        naps |= strcmp(argv[i], "nap") == 0;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (fgets(line, sizeof line, stdin)) {
        long fibers[2] = {0}, spent_ns[2] = {0};

        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            bool is_second = random() & 1;

            fibers[is_second]++;
            spent_ns[is_second] += run_fiber(is_second);
        }
        printf("{\"fibers\":[%ld,%ld],\"cpu_ns\":[%ld,%ld]}\n", fibers[0], fibers[1], spent_ns[0],
               spent_ns[1]);
    }
    return 0;
}
