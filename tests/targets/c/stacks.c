/*
 * One worker whose fibers compute, block and park in functions of their own. It prints "ready",
 * runs the load named by its argument once it has read a line, and prints the nanoseconds that each
 * function took, as JSON. With -DBARE its probes are those of <sys/sdt.h>.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef BARE
#include <sys/sdt.h>
#define FIBERPROF_RUN(fiber, name) STAP_PROBE2(fiberprof, run, (long)(fiber), (const char *)(name))
#define FIBERPROF_STOP(fiber, reason) STAP_PROBE2(fiberprof, stop, (long)(fiber), reason)
#define FIBERPROF_READY(fiber) STAP_PROBE1(fiberprof, ready, (long)(fiber))
#else
#include <fiberprof/probes.h>
#endif

#define MS 1000000L
#define FRAME __attribute__((noipa)) static

enum {
    YIELD = 0,
    IO = 4,
    LOCK = 6
};

static long clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

FRAME void churn(long ns)
{
    for (long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (volatile int i = 0; i < 100000; i++)
            ;
    }
}

#define TIMED(name, clock, action)      \
    FRAME long name(void)               \
    {                                   \
        long start = clock_ns(clock);   \
        action;                         \
        return clock_ns(clock) - start; \
    }

FRAME void park(long fiber, int reason, int us)
{
    FIBERPROF_STOP(fiber, reason);
    usleep(us);
    FIBERPROF_READY(fiber);
    FIBERPROF_RUN(fiber, "waiter");
}

TIMED(heavy, CLOCK_THREAD_CPUTIME_ID, churn(600 * MS))
TIMED(light, CLOCK_THREAD_CPUTIME_ID, churn(300 * MS))
TIMED(long_nap, CLOCK_MONOTONIC, usleep(400000))
TIMED(short_naps, CLOCK_MONOTONIC, for (int i = 0; i < 20; i++) usleep(10000))
TIMED(tiny_naps, CLOCK_MONOTONIC, for (int i = 0; i < 10000; i++) usleep(30))
TIMED(await_io, CLOCK_MONOTONIC, park(1, IO, 300000))
TIMED(await_lock, CLOCK_MONOTONIC, park(1, LOCK, 150000))

FRAME long as_fiber(long fiber, const char *name, long (*function)(void))
{
    FIBERPROF_RUN(fiber, name);
    long ns = function();
    FIBERPROF_STOP(fiber, YIELD);
    return ns;
}

FRAME long stuck(void)
{
    puts("ready");
    return getchar();
}

#define REPORT(separator, fiber, name, function) \
    printf(separator "\"" #function "\":%ld", as_fiber(fiber, name, function))

int main(int argc, char **argv)
{
    const char *load = argc > 1 ? argv[1] : "";

    setlinebuf(stdout);
    if (strcmp(load, "stuck") == 0)
        return as_fiber(7, "stuck", stuck) < 0;
    stuck();
    if (strcmp(load, "compute") == 0) {
        REPORT("{", 1, "big", heavy);
        REPORT(",", 2, "small", light);
    } else if (strcmp(load, "block") == 0) {
        REPORT("{", 1, "big", long_nap);
        usleep(200000);
        REPORT(",", 2, "small", short_naps);
    } else if (strcmp(load, "flicker") == 0) {
        REPORT("{", 1, "small", tiny_naps);
    } else if (strcmp(load, "park") == 0) {
        REPORT("{", 1, "waiter", await_io);
        REPORT(",", 1, "waiter", await_lock);
    }
    puts("}");
    getchar();
    return 0;
}
