/*
 * prefork threaded|single COUNT: forks that many workers, with no exec. Each runs 100 slices: at
 * once on a thread of its own, or on its only thread after a line of input. It prints its id, and
 * stays until the input ends.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fiberprof/probes.h>

#define SLICES 100

static void *serve(void *unused)
{
    for (int slice = 0; slice < SLICES; slice++) {
        FIBERPROF_RUN(1, "serve");
        FIBERPROF_STOP(1, 0);
    }
    dprintf(STDOUT_FILENO, "%d %d\n", getpid(), SLICES);
    return unused;
}

static _Noreturn void work(int is_threaded)
{
    pthread_t thread;
    char byte;

    if (is_threaded && (pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL)))
        errx(1, "no thread");
    if (!is_threaded && read(STDIN_FILENO, &byte, 1) == 1)
        serve(NULL);
    while (read(STDIN_FILENO, &byte, 1) == 1)
        continue;
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: prefork threaded|single COUNT");
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        if (fork() == 0)
            work(strcmp(argv[1], "threaded") == 0);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
