#include "target/proc/launch.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "target/proc/descendants.h"

static bool id_from(const char *variable, unsigned *id)
{
    const char *text = getenv(variable);
    char *end;

    if (!text || *text < '0' || *text > '9')
        return false;
    unsigned long value = strtoul(text, &end, 10);
    *id = (unsigned)value;
    return *end == '\0' && value < (uid_t)-1;
}

uid_t launch_sudo_caller(void)
{
    uid_t uid;

    return geteuid() == 0 && id_from("SUDO_UID", &uid) ? uid : 0;
}

static int become_sudo_caller(void)
{
    uid_t uid = launch_sudo_caller();
    gid_t gid;

    if (uid == 0)
        return 0;
    const struct passwd *user = getpwuid(uid);
    if (!id_from("SUDO_GID", &gid))
        gid = user ? user->pw_gid : uid;
    if (user) {
        setenv("HOME", user->pw_dir, 1);
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    }
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) < 0 || setgid(gid) < 0)
        return -1;
    return setuid(uid);
}

static _Noreturn void run_child(int gate, char **argv, bool stdout_to_stderr)
{
    sigset_t held;
    char go;

    /* We block SIGUSR1 for dumps, and the mask would survive exec. */
    sigemptyset(&held);
    sigaddset(&held, SIGUSR1);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
    if (read(gate, &go, 1) != 1)
        _exit(0);
    descriptors_restore_limit();
    if (become_sudo_caller() == 0) {
        /* So that the child resumes if we are killed while it is stopped. */
        prctl(PR_SET_PDEATHSIG, SIGCONT);
        if (stdout_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[0], argv);
    }
    int code = errno;
    send(gate, &code, sizeof code, MSG_NOSIGNAL);
    _exit(0);
}

int launch_prepare(struct launch *launch, char **argv, bool stdout_to_stderr, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, STATUS_FAILED, "cannot start %s: %s", argv[0], strerror(errno));

    pid_t pid = fork();
    int code = errno;
    if (pid == 0) {
        close(ends[0]);
        run_child(ends[1], argv, stdout_to_stderr);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return fail(error, STATUS_FAILED, "cannot start %s: %s", argv[0], strerror(code));
    }
    *launch = (struct launch){.pid = pid, .program = argv[0], .gate = ends[0]};
    return 0;
}

int launch_release(struct launch *launch, struct error *error)
{
    int code = 0;

    send(launch->gate, "", 1, MSG_NOSIGNAL);
    while (read(launch->gate, &code, sizeof code) < 0 && errno == EINTR)
        ;
    if (code == 0)
        return 0;
    return fail(error, STATUS_FAILED, "cannot run %s: %s; check its path and permissions",
                launch->program, strerror(code));
}

/* A wrapper such as sh passes no signal on, and would leave the program behind. */
static void send_signal(const struct launch *launch, int signal)
{
    AUTO_FREE pid_list below =
        launch->signals_descendants ? descendants_of(launch->pid) : (pid_list){0};
    pid_t group = getpgid(launch->pid);

    kill(launch->pid, signal);
    vec_each (pid, &below) {
        if (getpgid(*pid) == group)
            kill(*pid, signal);
    }
}

int launch_finish(struct launch *launch, int signal, bool has_got_signal)
{
    int status = 0;

    close(launch->gate);
    if (signal && !has_got_signal)
        send_signal(launch, signal);
    kill(launch->pid, SIGCONT);
    while (waitpid(launch->pid, &status, 0) < 0 && errno == EINTR)
        ;
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    return WTERMSIG(status) == signal ? 0 : 128 + WTERMSIG(status);
}
