/*
 * Fires the probes that standard input tells it to, one command a line:
 *
 *   run|nest|spawn FIBER NAME    stop FIBER REASON    ready FIBER    worker STATE QUEUE_LEN
 *   spin MS                      time                 prints the monotonic clock
 *   gc PHASE BEGIN               sleep MS             alloc BYTES
 *   pause MS EXTRA_MS            sleeps while another thread stops the world, and EXTRA_MS more
 *   call NUMBER FUNCTION [FILE]  prints what the function returns, after dlopen of the file
 *
 * A name has %XX escapes, or is @null, @wild (unmapped) or @cold (mapped but not yet resident).
 * @same is the last name that was given, and @over is that with "over" written into it.
 * With -DBARE it has only run and stop, from <sys/sdt.h>, and with -DNO_PROBES it has none.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if defined(BARE) || defined(NO_PROBES)
#define FIBERPROF_DISABLE
#endif
#include <fiberprof/probes.h>

#ifdef BARE
#include <sys/sdt.h>
#undef FIBERPROF_RUN
#undef FIBERPROF_STOP
#define FIBERPROF_RUN(fiber, name) STAP_PROBE2(fiberprof, run, fiber, name)
#define FIBERPROF_STOP(fiber, reason) STAP_PROBE2(fiberprof, stop, fiber, reason)
#endif

static long now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static const char *untouched(const char *text)
{
    int fd = memfd_create("name", 0);

    if (write(fd, text, strlen(text) + 1) < 0)
        err(1, "write");
    return mmap(NULL, strlen(text) + 1, PROT_READ, MAP_PRIVATE, fd, 0);
}

/* Each name keeps its own memory, as a runtime's would. */
static const char *name_of(const char *word)
{
    static char names[1 << 20];
    static char *end = names;
    const char *name = end;

    if (strcmp(word, "@null") == 0)
        return NULL;
    if (strcmp(word, "@wild") == 0)
        return (const char *)8;
    if (strcmp(word, "@cold") == 0)
        return untouched("cold");
    if (strlen(word) >= (size_t)(names + sizeof names - end))
        errx(1, "too many names");
    for (; *word; word += *word == '%' ? 3 : 1)
        *end++ = (char)(*word == '%' ? strtol((char[]){word[1], word[2], 0}, NULL, 16) : *word);
    end++;
    return name;
}

static long call(const char *file, const char *name, long argument)
{
    void *library = dlopen(file[0] ? file : NULL, RTLD_NOW);
    long (*function)(long) = library ? (long (*)(long))dlsym(library, name) : NULL;

    if (!function)
        errx(1, "%s", dlerror());
    return function(argument);
}

struct pause {
    pthread_barrier_t has_begun;
    unsigned long ms, extra_ms;
};

static void *stop_world(void *argument)
{
    struct pause *pause = argument;

    FIBERPROF_GC(1, 1);
    pthread_barrier_wait(&pause->has_begun);
    usleep(pause->ms * 1000);
    FIBERPROF_GC(1, 0);
    usleep(pause->extra_ms * 1000);
    return NULL;
}

static void sleep_through_pause(unsigned long ms, int extra_ms)
{
    struct pause pause = {.ms = ms, .extra_ms = extra_ms};
    pthread_t stopper;

    pthread_barrier_init(&pause.has_begun, NULL, 2);
    if (pthread_create(&stopper, NULL, stop_world, &pause) != 0)
        errx(1, "no thread");
    pthread_barrier_wait(&pause.has_begun);
    pthread_join(stopper, NULL);
    pthread_barrier_destroy(&pause.has_begun);
}

static void obey(const char *verb, unsigned long number, const char *word, const char *file)
{
    int code = (int)strtol(word, NULL, 10);
    bool has_name = !strcmp(verb, "run") || !strcmp(verb, "nest") || !strcmp(verb, "spawn");
    static const char *name;

    if (has_name && name && strcmp(word, "@over") == 0)
        memcpy((char *)name, "over", sizeof "over");
    else if (has_name && strcmp(word, "@same") != 0)
        name = name_of(word);
    if (strcmp(verb, "run") == 0)
        FIBERPROF_RUN(number, name);
    if (strcmp(verb, "nest") == 0)
        FIBERPROF_NEST(number, name);
    if (strcmp(verb, "spawn") == 0)
        FIBERPROF_SPAWN(number, 0, name);
    if (strcmp(verb, "stop") == 0)
        FIBERPROF_STOP(number, code);
    if (strcmp(verb, "ready") == 0)
        FIBERPROF_READY(number);
    if (strcmp(verb, "worker") == 0)
        FIBERPROF_WORKER((int)number, code);
    if (strcmp(verb, "gc") == 0)
        FIBERPROF_GC((int)number, code);
    if (strcmp(verb, "alloc") == 0)
        FIBERPROF_ALLOC(number);
    if (strcmp(verb, "sleep") == 0)
        usleep(number * 1000);
    if (strcmp(verb, "pause") == 0)
        sleep_through_pause(number, code);
    if (strcmp(verb, "spin") == 0)
        for (long end_ns = now_ns() + (long)number * 1000000; now_ns() < end_ns;)
            continue;
    if (strcmp(verb, "time") == 0)
        printf("%ld\n", now_ns());
    if (strcmp(verb, "call") == 0)
        printf("%ld\n", call(file, word, (long)number));
}

int main(void)
{
    char line[4096];

    setvbuf(stdout, NULL, _IOLBF, 0);
    while (fgets(line, sizeof line, stdin)) {
        const char *words[4];

        for (int i = 0; i < 4; i++)
            words[i] = strtok(i == 0 ? line : NULL, " \n") ?: "";
        obey(words[0], strtoul(words[1], NULL, 10), words[2], words[3]);
    }
    return 0;
}
