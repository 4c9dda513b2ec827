/* HotSpot's attach listener, as jcmd speaks to it (attachListener_posix.cpp, JDK 17 to 25). */
#pragma once

#include "runtimes/jvm/hotspot/vm.h"

struct agent_listener {
    const struct process *process;
    uid_t uid; /* the JVM's effective ids, in our user namespace */
    gid_t gid;
    pid_t inner_pid;
    int root;                  /* for the caller to close */
    const char *why_no_signal; /* NULL if SIGQUIT would start the listener, and do nothing else */
};

/* Only reads. Fails for a JVM that would not take an agent. Messages here name only the cause. */
int agent_listener_find(const struct process *process, const struct hotspot *vm,
                        struct agent_listener *listener, struct error *error);

/* Opens a directory as the JVM sees it, or returns -1. No link leads out of the JVM's root. */
int agent_listener_open_directory(const struct agent_listener *listener, const char *path);

/* Starts the listener if need be, and has it load the library that the JVM sees at `path`. Only a
 * thread with the JVM's effective ids may call it. `reply` gets the JVM's own words. */
int agent_listener_load(const struct agent_listener *listener, const char *path, char *reply,
                        size_t size, struct error *error);
