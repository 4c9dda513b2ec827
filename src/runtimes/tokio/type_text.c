#include "runtimes/tokio/type_text.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"

/* The first generic argument in `text`, which begins after the bracket. NULL if it is cut off. */
static char *first_argument(const char *text)
{
    int depth = 0;

    for (const char *at = text; *at; at++) {
        bool closes = strchr(")]}", *at) || (*at == '>' && (at == text || at[-1] != '-'));

        if (depth == 0 && (closes || *at == ','))
            return at > text ? xasprintf("%.*s", (int)(at - text), text) : NULL;
        depth += (strchr("<([{", *at) != NULL) - closes;
    }
    return NULL;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

char *tokio_text_future(const char *symbol)
{
    static const char *const generics[] = {
        "tokio::runtime::task::raw::poll::<",
        "tokio::runtime::task::core::Cell<",
        "tokio::runtime::task::core::Stage<",
        "tokio::runtime::task::core::CoreStage<",
    };

    for (size_t i = 0; i < ARRAY_SIZE(generics); i++) {
        const char *found = strstr(symbol, generics[i]);

        /* The older scheme names the parameters, not the arguments, except for drop_in_place. */
        if (found && !after(found + strlen(generics[i]), "T,") &&
            !after(found + strlen(generics[i]), "T>"))
            return first_argument(found + strlen(generics[i]));
    }
    return NULL;
}

/* False if `name` does not end in "::{{closure}}" or "::{closure#0}". */
static bool cut_closure(char *name)
{
    char *last = strrchr(name, ':');

    if (!last || last == name || !(after(last, ":{{closure}}") || after(last, ":{closure#")) ||
        strpbrk(last, "<>,()"))
        return false;
    last[-1] = '\0';
    return true;
}

/* The generic arguments at its end. */
static void cut_arguments(char *name)
{
    int depth = 0;

    for (char *at = name + strlen(name); --at > name;) {
        depth += (*at == '>' && at[-1] != '-') - (*at == '<');
        if (depth == 0 && *at == '<')
            *(at - name > 2 && at[-1] == ':' ? at - 2 : at) = '\0';
        if (depth == 0)
            return;
    }
}

char *tokio_text_function(const char *future, bool keeps_arguments, bool *is_block)
{
    static const char *const wrappers[] = {
        "tokio::runtime::blocking::task::BlockingTask<",
        "tokio::task::coop::unconstrained::Unconstrained<",
        "tracing::instrument::Instrumented<",
        "core::pin::Pin<",
        "alloc::boxed::Box<",
    };
    bool is_wrapped = false;

    for (size_t i = 0; i < ARRAY_SIZE(wrappers);) {
        const char *inner = after(future, wrappers[i]);

        future = inner ?: future;
        is_wrapped |= inner != NULL;
        i = inner ? 0 : i + 1;
    }

    char *name = is_wrapped ? first_argument(future) : xstrdup(future);
    unsigned closures = 0;

    while (name && cut_closure(name))
        closures++;
    if (closures && *name && !keeps_arguments)
        cut_arguments(name);
    *is_block = closures > 1;
    return name;
}

const char *tokio_text_short_path(const char *path)
{
    const char *source = NULL;

    for (const char *at = path; (at = strstr(at, "/src/")); at++)
        source = at;
    while (path[0] == '/' && source && source > path && source[-1] != '/')
        source--;
    return path[0] == '/' && source ? source : path;
}

enum tokio_origin tokio_text_origin(const char *path)
{
    static const struct {
        const char *pattern;
        enum tokio_origin origin;
    } patterns[] = {
        {"library/*", TOKIO_OF_RUNTIME},
        {"*/library/*/src/*", TOKIO_OF_RUNTIME},
        {"/rust/deps/*", TOKIO_OF_RUNTIME},
        {"*/tokio-[0-9]*", TOKIO_OF_RUNTIME},
        {"*tokio/src/*", TOKIO_OF_RUNTIME},
        {"*/parking_lot*", TOKIO_OF_RUNTIME},
        {"*/mio-[0-9]*", TOKIO_OF_RUNTIME},
        {"*-[0-9]*.[0-9]*.[0-9]*/*", TOKIO_OF_DEPENDENCY},
        {"*/git/checkouts/*", TOKIO_OF_DEPENDENCY},
        {"*vendor/*", TOKIO_OF_DEPENDENCY},
    };

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        if (fnmatch(patterns[i].pattern, path, 0) == 0)
            return patterns[i].origin;
    }
    return TOKIO_OF_PROGRAM;
}
