/* The library calls no C library, so that it loads into a JVM of any distribution. */
#pragma once

#include <jni.h>

/* The native methods of one class in the package fiberprof.agent. */
struct natives {
    const char *class_name;
    const JNINativeMethod *methods;
    jint count;
};

#define NATIVES(class_name, methods)                                                   \
    {                                                                                  \
        "fiberprof/agent/" class_name, methods, sizeof(methods) / sizeof((methods)[0]) \
    }

extern const struct natives probe_natives, channel_natives, name_natives;
