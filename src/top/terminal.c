#include "top/terminal.h"

#include <curses.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <term.h>
#include <unistd.h>

#include "top/canvas.h"
#include "top/captured_output.h"

/* How long Esc waits for the rest of a key's sequence. */
#define ESCAPE_DELAY_MS 50

static int refuse_kind(struct error *error)
{
    return fail(error, STATUS_FAILED,
                "cannot draw on this terminal: TERM='%.40s' is unknown here or has no cursor "
                "movement; try TERM=xterm",
                getenv("TERM") ?: "");
}

int terminal_open(struct terminal *terminal, struct error *error)
{
    int ignored;

    *terminal = (struct terminal){0};
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(error, STATUS_USAGE,
                    "top needs a terminal, and standard %s is not one; for a pipe or a file, "
                    "leave out the word top",
                    isatty(STDOUT_FILENO) ? "input" : "output");
    setlocale(LC_CTYPE, "");
    if (setupterm(NULL, STDOUT_FILENO, &ignored) != OK || !cursor_address)
        return refuse_kind(error);
    terminal->notices = captured_open(error);
    if (terminal->notices < 0)
        return -1;

    int result = restorer_start(&terminal->restorer, terminal->notices, error);
    del_curterm(cur_term);
    if (result < 0)
        close(terminal->notices);
    return result;
}

void terminal_close(struct terminal *terminal)
{
    restorer_stop(&terminal->restorer);
    close(terminal->notices);
}

int terminal_take(struct terminal *terminal, bool color, struct error *error)
{
    sigset_t resizes;

    restorer_arm(&terminal->restorer, true);
    terminal->screen = newterm(NULL, stdout, stdin);
    if (!terminal->screen)
        return refuse_kind(error);
    terminal->saved_stderr = captured_divert(STDERR_FILENO, terminal->notices);

    /* A suspended program is not told of a resize. */
    sigemptyset(&resizes);
    sigaddset(&resizes, SIGWINCH);
    sigaddset(&resizes, SIGCONT);
    pthread_sigmask(SIG_BLOCK, &resizes, NULL);
    terminal->resize_fd = signalfd(-1, &resizes, SFD_CLOEXEC | SFD_NONBLOCK);

    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    canvas_prepare(color);
    return 0;
}

void terminal_give_back(struct terminal *terminal)
{
    endwin();
    delscreen(terminal->screen);
    restorer_arm(&terminal->restorer, false);
    close(terminal->resize_fd);
    captured_undivert(STDERR_FILENO, terminal->saved_stderr);
    captured_replay(terminal->notices, STDERR_FILENO);
}

void terminal_follow_size(const struct terminal *terminal)
{
    struct signalfd_siginfo ignored;
    struct winsize size;

    /* A terminal that shrank and grew back has lost some of what was on it. */
    while (read(terminal->resize_fd, &ignored, sizeof ignored) > 0)
        clearok(curscr, true);
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && is_term_resized(size.ws_row, size.ws_col))
        resize_term(size.ws_row, size.ws_col);
}
