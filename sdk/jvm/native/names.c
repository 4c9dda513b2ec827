/* Names.java: the same folding of ids as without the agent. */
#include "bpf/abi/name_fold.h"
#include "sdk/jvm/native/natives.h"

static jint fold_name(JNIEnv *env, jclass class, jstring text, jbyteArray folded)
{
    jchar units[FOLD_UNITS_MAX];
    jsize length = (*env)->GetStringLength(env, text);
    struct fold fold = {.coding = FOLD_UTF16};
    struct group_key key;
    jsize i = 0;

    if (length > FOLD_UNITS_MAX)
        length = FOLD_UNITS_MAX;
    (*env)->GetStringRegion(env, text, 0, length, units);
    while (fold_add(&fold, &key, i < length ? units[i] : 0))
        i++;
    (*env)->SetByteArrayRegion(env, folded, 0, fold.kept, (const jbyte *)key.text);
    return fold.kept;
}

static const JNINativeMethod methods[] = {{"fold", "(Ljava/lang/String;[B)I", fold_name}};

const struct natives name_natives = NATIVES("Names", methods);
