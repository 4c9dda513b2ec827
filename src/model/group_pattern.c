#include "model/group_pattern.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Names have brackets of their own, as in "[*] WebServer socket" or "main.Map[...].run". */
static bool matches_with_plain_brackets(const char *pattern, const char *name)
{
    char *escaped = xcalloc(strlen(pattern) + 1, 2), *end = escaped;

    for (; *pattern; pattern++) {
        if (*pattern == '[')
            *end++ = '\\';
        *end++ = *pattern;
    }

    bool matches = fnmatch(escaped, name, 0) == 0;
    free(escaped);
    return matches;
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, 0) == 0 ||
           (strchr(pattern, '[') && matches_with_plain_brackets(pattern, name));
}

enum group_match group_pattern_match(struct group_pattern *pattern, const char *name)
{
    if (!pattern->text)
        return GROUP_KEPT;
    if (name && strcmp(name, pattern->text) == 0) {
        bool is_late = !pattern->has_exact && pattern->has_matched_others;

        pattern->has_exact = true;
        return is_late ? GROUP_KEPT_ALONE : GROUP_KEPT;
    }
    if (!name || pattern->has_exact || !matches(pattern->text, name))
        return GROUP_LEFT_OUT;
    pattern->has_matched_others = true;
    return GROUP_KEPT;
}
