/*
 * prefork threaded|late|single COUNT: forks that many workers, with no exec. Each runs 100 slices:
 * on a thread of its own, at once or after 12 ms, or on its only thread after a line of input. It
 * prints its id, and stays until the input ends.
 *
 * prefork exec PROGRAM: runs no fiber, and becomes that program.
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

static _Noreturn void work(const char *kind)
{
    int is_threaded = strcmp(kind, "single") != 0;
    pthread_t thread;
    char byte;

    if (strcmp(kind, "late") == 0)
        usleep(12000);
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
        errx(2, "usage: prefork threaded|late|single COUNT, or prefork exec PROGRAM");
    if (strcmp(argv[1], "exec") == 0)
        return execv(argv[2], argv + 2);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        if (fork() == 0)
            work(argv[1]);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
