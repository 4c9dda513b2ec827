#include "runtimes/group_name.h"

#include "base/memory.h"

char *group_name_fold(const char *name)
{
    struct fold fold = {.coding = FOLD_UTF8};
    struct group_key key = {0};
    size_t i = 0;

    while (fold_add(&fold, &key, i < FOLD_UNITS_MAX ? (unsigned char)name[i] : 0))
        i++;
    return fold.kept ? xasprintf("%.*s", fold.kept, key.text) : NULL;
}
