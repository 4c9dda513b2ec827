/* Probes.java: the USDT probes, and the thread-local record that goes with them. */
#include <fiberprof/probes.h>

#include "bpf/abi/runtimes/usdt.h"
#include "sdk/jvm/native/arch.h"
#include "sdk/jvm/native/natives.h"

static void run(JNIEnv *env, jclass class, jlong fiber, jlong name)
{
    FIBERPROF_RUN(fiber, (const char *)name);
}

static void nest(JNIEnv *env, jclass class, jlong fiber, jlong name)
{
    FIBERPROF_NEST(fiber, (const char *)name);
}

static void stop(JNIEnv *env, jclass class, jlong fiber, jint reason)
{
    FIBERPROF_STOP(fiber, reason);
}

static void spawn(JNIEnv *env, jclass class, jlong fiber, jlong parent, jlong name)
{
    FIBERPROF_SPAWN(fiber, parent, (const char *)name);
}

static void ready(JNIEnv *env, jclass class, jlong fiber)
{
    FIBERPROF_READY(fiber);
}

/* With the name too: between bursts, a steal may be all that is ever seen of a fiber. */
static void steal(JNIEnv *env, jclass class, jlong fiber, jlong victim_tid, jlong name)
{
    __asm__ volatile(FIBERPROF_NOTE_("steal", "8@%0 -8@%1 8@%2")
                     :
                     : "r"(fiber), "r"(victim_tid), "r"(name));
    fiberprof_publish_steal_();
}

static void worker(JNIEnv *env, jclass class, jint state, jlong queue_len)
{
    FIBERPROF_WORKER(state, queue_len);
}

static void excuse(JNIEnv *env, jclass class, jlong name)
{
#ifdef FIBERPROF_NO_PUBLISH
    FIBERPROF_WORKER(USDT_WORKER_MAY_BLOCK, -1);
#else
    fiberprof_store_(FIBERPROF_NAME_, name | USDT_NAME_MAY_BLOCK);
#endif
}

static jlong thread_id(JNIEnv *env, jclass class)
{
    return system_call(SYS_gettid, 0, 0, 0, 0);
}

static const JNINativeMethod methods[] = {
    {"run", "(JJ)V", run},       {"nest", "(JJ)V", nest},    {"stop", "(JI)V", stop},
    {"spawn", "(JJJ)V", spawn},  {"ready", "(J)V", ready},   {"steal", "(JJJ)V", steal},
    {"worker", "(IJ)V", worker}, {"excuse", "(J)V", excuse}, {"threadId", "()J", thread_id},
};

const struct natives probe_natives = NATIVES("Probes", methods);
