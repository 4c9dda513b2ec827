/* The CPU time that a JVM spends on compiling again what it discarded for the agent's hooks. */
#pragma once

#include "runtimes/jvm/hotspot/redefinition.h"

struct compiler_thread {
    pid_t tid;
    int64_t cpu_ns;
};

/* Release it with free(recompilation.compilers.items). */
struct recompilation {
    pid_t pid;
    VEC(struct compiler_thread) compilers;
    int64_t listed_ns;    /* when `compilers` was last brought up to date */
    int64_t compiled_ns;  /* their CPU time so far */
    int64_t limit_ns;     /* `compiled_ns` beyond this is not our cost */
    int64_t quiet_cpu_ns; /* the JVM's CPU time since the compilers were last busy */
};

/* What the user is told before the loss: the caller's to free, or NULL if there is none. */
char *recompilation_warning(const struct redefinition_loss *loss);

/* Call it just before the hooks are placed. */
struct recompilation recompilation_start(pid_t pid, const struct redefinition_loss *loss);

/* The compilers' CPU time since the last call, in which the whole JVM has used `cpu_ns`. */
int64_t recompilation_take_ns(struct recompilation *recompilation, int64_t cpu_ns);
