#include "runtimes/jvm/agent/recompilation.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "target/proc/procfs.h"
#include "target/proc/thread_ids.h"

/* A compiler does not say why it compiles, so all of its time counts as our cost, up to a limit of
 * quick_bytes * QUICK_BYTE_NS + optimized_bytes * OPTIMIZED_BYTE_NS. That is about twice what a
 * server was measured to need. */
#define QUICK_BYTE_NS 300
#define OPTIMIZED_BYTE_NS 15000

/* Recompilation is over once the JVM has used this much CPU time with under 1% in the compilers. */
#define SETTLED_CPU_NS (10 * NS_PER_S)

#define LIST_EVERY_NS (500 * NS_PER_MS)

#define LOSS "to take the agent's hooks, this JVM will discard "
#define MEANWHILE                                                                               \
    ". Meanwhile the compilers' time counts in the cost, and findings that may be due to this " \
    "are withheld"

char *recompilation_warning(const struct redefinition_loss *loss)
{
    if (!loss->methods)
        return NULL;
    if (loss->is_total)
        return xasprintf(LOSS "all of its %" PRId64 " compiled methods, as JDKs before 23 do. "
                              "A busy server can run at a third of its speed until it has compiled "
                              "them again" MEANWHILE,
                         loss->methods);
    return xasprintf(LOSS "about %" PRId64 " of its %" PRId64
                          " compiled methods, those that use the scheduler. "
                          "It runs slower until it has compiled them again" MEANWHILE,
                     loss->methods, loss->of_methods);
}

/* The kernel has only 15 bytes of "C2 CompilerThread0", and JDK 26 leaves out the middle. */
static bool is_compiler(const char *name)
{
    static const char *const starts[] = {"C1 Comp", "C2 Comp", "JVMCI"};

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void find_compilers(struct recompilation *recompilation)
{
    AUTO_FREE thread_ids threads = thread_ids_read(recompilation->pid);

    vec_each (thread, &threads) {
        bool is_new = is_compiler(thread->name);

        vec_each (known, &recompilation->compilers)
            is_new &= known->tid != thread->tid;
        if (is_new)
            vec_push(&recompilation->compilers)->tid = thread->tid;
    }
    recompilation->listed_ns = now_ns();
}

/* A compiler thread exits only after 5 s idle, so its last CPU time has been read by then. */
static void read_compilers(struct recompilation *recompilation)
{
    size_t kept = 0;

    vec_each (compiler, &recompilation->compilers) {
        char path[64], text[96];

        snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", recompilation->pid,
                 compiler->tid);
        if (procfs_read(AT_FDCWD, path, text, sizeof text) <= 0)
            continue;

        int64_t cpu_ns = strtoll(text, NULL, 10);
        recompilation->compiled_ns += MAX(cpu_ns - compiler->cpu_ns, 0);
        recompilation->compilers.items[kept++] = (struct compiler_thread){compiler->tid, cpu_ns};
    }
    recompilation->compilers.count = kept;
}

struct recompilation recompilation_start(pid_t pid, const struct redefinition_loss *loss)
{
    struct recompilation recompilation = {.pid = pid};

    find_compilers(&recompilation);
    read_compilers(&recompilation);
    recompilation.limit_ns = recompilation.compiled_ns + loss->quick_bytes * QUICK_BYTE_NS +
                             loss->optimized_bytes * OPTIMIZED_BYTE_NS;
    return recompilation;
}

int64_t recompilation_take_ns(struct recompilation *recompilation, int64_t cpu_ns)
{
    int64_t before_ns = recompilation->compiled_ns;

    if (before_ns >= recompilation->limit_ns || recompilation->quiet_cpu_ns >= SETTLED_CPU_NS)
        return 0;
    read_compilers(recompilation);
    /* The JVM starts further compiler threads only while it is compiling. */
    if (recompilation->compiled_ns - before_ns > cpu_ns / 100) {
        recompilation->quiet_cpu_ns = 0;
        if (now_ns() - recompilation->listed_ns >= LIST_EVERY_NS) {
            find_compilers(recompilation);
            read_compilers(recompilation);
        }
    } else {
        recompilation->quiet_cpu_ns += cpu_ns;
    }
    return MIN(recompilation->compiled_ns, recompilation->limit_ns) - before_ns;
}
