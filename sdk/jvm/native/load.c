/*
 * The agent's way in, and Vm.java. Its classes go straight to the boot loader, where the JDK's own
 * can call them. A jar would stay on the application's class path, and make the JVM print warnings.
 */
#include <jvmti.h>
#include <stdbool.h>
#include <stddef.h>

#include "sdk/jvm/native/abi.h"
#include "sdk/jvm/native/natives.h"

/* As tools/Bundle.java writes it: each class after its length, and a length of 0 at the end. */
__asm__(".pushsection .rodata\n"
        "bundle: .incbin \"classes.bin\"\n"
        ".popsection");
extern const unsigned char bundle[] __attribute__((visibility("hidden")));

static jvmtiEnv *jvmti;
static jclass weaver;
static jmethodID transform;

static bool has_thrown(JNIEnv *env)
{
    bool has = (*env)->ExceptionCheck(env);

    (*env)->ExceptionClear(env);
    return has;
}

/* Stays on, or the hooks would be lost when another agent retransforms one of their classes. */
static void on_class_file(jvmtiEnv *tool, JNIEnv *env, jclass redefined, jobject loader,
                          const char *name, jobject domain, jint size, const unsigned char *bytes,
                          jint *new_size, unsigned char **new_bytes)
{
    if (!redefined)
        return;

    jbyteArray before = (*env)->NewByteArray(env, size);
    if (has_thrown(env))
        return;
    (*env)->SetByteArrayRegion(env, before, 0, size, (const jbyte *)bytes);

    jbyteArray after = (*env)->CallStaticObjectMethod(env, weaver, transform, redefined, before);
    if (has_thrown(env) || !after)
        return;
    size = (*env)->GetArrayLength(env, after);
    if ((*tool)->Allocate(tool, size, new_bytes) != JVMTI_ERROR_NONE)
        return;
    (*env)->GetByteArrayRegion(env, after, 0, size, (jbyte *)*new_bytes);
    *new_size = size;
}

static jint retransform(JNIEnv *env, jclass class, jobjectArray classes)
{
    static bool has_hooks;
    jclass list[16];
    jint count = (*env)->GetArrayLength(env, classes);

    if (count > (jint)(sizeof list / sizeof(jclass)) || (*env)->EnsureLocalCapacity(env, count))
        return JVMTI_ERROR_ILLEGAL_ARGUMENT;
    for (jint i = 0; i < count; i++)
        list[i] = (*env)->GetObjectArrayElement(env, classes, i);
    (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, NULL);

    jvmtiError result = (*jvmti)->RetransformClasses(jvmti, count, list);
    has_hooks |= result == JVMTI_ERROR_NONE;
    if (!has_hooks)
        (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_DISABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK,
                                           NULL);
    return result;
}

/* Takes over a list from JVMTI. */
static jobjectArray to_array(JNIEnv *env, const char *element_class, jobject *list, jint count)
{
    (*env)->EnsureLocalCapacity(env, count + 2);
    has_thrown(env);

    jclass element = (*env)->FindClass(env, element_class);
    jobjectArray array = element ? (*env)->NewObjectArray(env, count, element, NULL) : NULL;
    for (jint i = 0; array && i < count; i++)
        (*env)->SetObjectArrayElement(env, array, i, list[i]);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)list);
    return array;
}

static jobjectArray loaded_classes(JNIEnv *env, jclass class)
{
    jclass *list = NULL;
    jint count = 0;

    (*jvmti)->GetLoadedClasses(jvmti, &count, &list);
    return to_array(env, "java/lang/Class", list, count);
}

static jobjectArray threads(JNIEnv *env, jclass class)
{
    jthread *list = NULL;
    jint count = 0;

    (*jvmti)->GetAllThreads(jvmti, &count, &list);
    return to_array(env, "java/lang/Thread", list, count);
}

static jclass define(JNIEnv *env, jclass class, jbyteArray file)
{
    jint size = (*env)->GetArrayLength(env, file);
    jbyte *bytes = (*env)->GetByteArrayElements(env, file, NULL);

    if (!bytes)
        return NULL;

    jclass defined = (*env)->DefineClass(env, NULL, NULL, bytes, size);
    (*env)->ReleaseByteArrayElements(env, file, bytes, JNI_ABORT);
    return defined;
}

static jstring source_file(JNIEnv *env, jclass class, jclass owner)
{
    char *name;

    if ((*jvmti)->GetSourceFileName(jvmti, owner, &name) != JVMTI_ERROR_NONE)
        return NULL;

    jstring string = (*env)->NewStringUTF(env, name);
    (*jvmti)->Deallocate(jvmti, (unsigned char *)name);
    return string;
}

static bool is_named(jmethodID method, const char *wanted)
{
    char *name;
    size_t i = 0;

    if ((*jvmti)->GetMethodName(jvmti, method, &name, NULL, NULL) != JVMTI_ERROR_NONE)
        return false;
    while (name[i] && name[i] == wanted[i])
        i++;

    bool is_same = name[i] == wanted[i];
    (*jvmti)->Deallocate(jvmti, (unsigned char *)name);
    return is_same;
}

/* Not through GetMethodID, which would wait for the class to be initialised. */
static jint first_line(JNIEnv *env, jclass class, jclass owner, jstring method_name)
{
    const char *name = (*env)->GetStringUTFChars(env, method_name, NULL);
    jmethodID *list = NULL;
    jint count = 0, line = 0;

    if (!name)
        return 0;
    (*jvmti)->GetClassMethods(jvmti, owner, &count, &list);
    for (jint i = 0; i < count && !line; i++) {
        jvmtiLineNumberEntry *lines;
        jint length;

        if (!is_named(list[i], name) ||
            (*jvmti)->GetLineNumberTable(jvmti, list[i], &length, &lines) != JVMTI_ERROR_NONE)
            continue;
        line = length > 0 ? lines[0].line_number : 0;
        (*jvmti)->Deallocate(jvmti, (unsigned char *)lines);
    }
    (*jvmti)->Deallocate(jvmti, (unsigned char *)list);
    (*env)->ReleaseStringUTFChars(env, method_name, name);
    return line;
}

static const JNINativeMethod methods[] = {
    {"retransform", "([Ljava/lang/Class;)I", retransform},
    {"loadedClasses", "()[Ljava/lang/Class;", loaded_classes},
    {"threads", "()[Ljava/lang/Thread;", threads},
    {"define", "([B)Ljava/lang/Class;", define},
    {"sourceFile", "(Ljava/lang/Class;)Ljava/lang/String;", source_file},
    {"firstLine", "(Ljava/lang/Class;Ljava/lang/String;)I", first_line},
};

static const struct natives vm_natives = NATIVES("Vm", methods);

static enum agent_result open_jvmti(JavaVM *vm)
{
    static const jvmtiCapabilities wanted = {
        .can_retransform_classes = 1, .can_get_source_file_name = 1, .can_get_line_numbers = 1};
    static const jvmtiEventCallbacks callbacks = {.ClassFileLoadHook = on_class_file};
    jvmtiPhase phase = JVMTI_PHASE_PRIMORDIAL;
    jint result = jvmti ? JNI_OK : (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_9);

    if (result != JNI_OK)
        return result == JNI_EDETACHED ? AGENT_TOO_EARLY : AGENT_LACKS_JVMTI;
    (*jvmti)->GetPhase(jvmti, &phase);
    if (phase != JVMTI_PHASE_LIVE)
        return AGENT_TOO_EARLY;
    if ((*jvmti)->AddCapabilities(jvmti, &wanted) != JVMTI_ERROR_NONE ||
        (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks) != JVMTI_ERROR_NONE)
        return AGENT_LACKS_JVMTI;
    return AGENT_LOADED;
}

/* For the boot loader's unnamed module alone: the application sees no more than it did. */
static bool export_internals(JNIEnv *env, jclass ours)
{
    static const char *const packages[] = {"jdk.internal.misc", "jdk.internal.access",
                                           "jdk.internal.reflect"};
    jobject base = (*env)->GetModule(env, (*env)->GetObjectClass(env, ours));
    jobject module = (*env)->GetModule(env, ours);

    for (size_t i = 0; i < sizeof packages / sizeof packages[0]; i++)
        if ((*jvmti)->AddModuleExports(jvmti, base, packages[i], module) != JVMTI_ERROR_NONE)
            return false;
    return true;
}

static bool define_classes(JNIEnv *env)
{
    for (const unsigned char *at = bundle;;) {
        jint size = at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];

        if (size == 0)
            return true;

        jclass defined = (*env)->DefineClass(env, NULL, NULL, (const jbyte *)at + 4, size);
        if (has_thrown(env) || (at == bundle && !export_internals(env, defined)))
            return false;
        (*env)->DeleteLocalRef(env, defined);
        at += 4 + size;
    }
}

static bool bind(JNIEnv *env, const struct natives *natives)
{
    jclass class = (*env)->FindClass(env, natives->class_name);

    return class && (*env)->RegisterNatives(env, class, natives->methods, natives->count) == JNI_OK;
}

static bool start(JNIEnv *env)
{
    if (!bind(env, &vm_natives) || !bind(env, &probe_natives) || !bind(env, &channel_natives) ||
        !bind(env, &name_natives))
        return false;

    jclass class = (*env)->FindClass(env, "fiberprof/agent/Weaver");
    weaver = class ? (*env)->NewGlobalRef(env, class) : NULL;
    if (weaver)
        transform = (*env)->GetStaticMethodID(env, weaver, "transform", "(Ljava/lang/Class;[B)[B");
    class = transform ? (*env)->FindClass(env, "fiberprof/agent/Agent") : NULL;

    jmethodID method = class ? (*env)->GetStaticMethodID(env, class, "start", "()Z") : NULL;
    return method && (*env)->CallStaticBooleanMethod(env, class, method);
}

JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM *vm, char *options, void *reserved)
{
    enum agent_result result = open_jvmti(vm);
    JNIEnv *env;

    if (result != AGENT_LOADED)
        return result;
    if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_9) != JNI_OK ||
        (*env)->PushLocalFrame(env, 32) != JNI_OK)
        return AGENT_NOT_STARTED;
    result = !define_classes(env) ? AGENT_CLASSES_REFUSED
             : start(env)         ? AGENT_LOADED
                                  : AGENT_NOT_STARTED;
    has_thrown(env);
    (*env)->PopLocalFrame(env, NULL);
    return result;
}
