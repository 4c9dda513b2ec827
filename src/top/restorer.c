#include "top/restorer.h"

#include <curses.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#include "base/memory.h"
#include "top/captured_output.h"

static _Noreturn void await_death(int fd, int notices, const struct termios *modes)
{
    const char *const undoings[] = {exit_attribute_mode, cursor_normal, keypad_local, exit_ca_mode};
    bool is_armed = false;

    while (read(fd, &is_armed, sizeof is_armed) > 0)
        continue;
    if (!is_armed)
        _exit(0);
    tcsetattr(STDOUT_FILENO, TCSANOW, modes);
    for (size_t i = 0; i < ARRAY_SIZE(undoings); i++) {
        if (undoings[i])
            tputs(undoings[i], 1, putchar);
    }
    fflush(stdout);
    captured_replay(notices, STDERR_FILENO);
    _exit(0);
}

int restorer_start(struct restorer *restorer, int notices, struct error *error)
{
    struct termios modes;
    sigset_t all, before;
    int ends[2];

    if (tcgetattr(STDOUT_FILENO, &modes) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, STATUS_FAILED, "cannot prepare the terminal: %s", strerror(errno));

    /* The child must survive Ctrl-C, and write to the terminal from the background. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t pid = fork();
    int cause = errno;
    if (pid == 0) {
        close(ends[0]);
        await_death(ends[1], notices, &modes);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return fail(error, STATUS_FAILED, "cannot start a process: %s", strerror(cause));
    }
    *restorer = (struct restorer){pid, ends[0]};
    return 0;
}

void restorer_arm(const struct restorer *restorer, bool is_armed)
{
    send(restorer->fd, &is_armed, sizeof is_armed, MSG_NOSIGNAL);
}

void restorer_stop(struct restorer *restorer)
{
    /* A command that has not reached exec has a copy of the descriptor. */
    shutdown(restorer->fd, SHUT_WR);
    close(restorer->fd);
    waitpid(restorer->pid, NULL, 0);
}
