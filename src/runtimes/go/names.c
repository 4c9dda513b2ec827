#include "runtimes/go/names.h"

#include <stdlib.h>
#include <string.h>

#include "runtimes/go/code.h"

#define TEXT_MAX 4096
#define FRAMES_MAX 64
#define METHOD_VALUE_SUFFIX "-fm"

static char *read_text(const struct go_file *file, uint64_t address)
{
    char text[TEXT_MAX];

    if (!go_image_read_string(file->data.image, address, text, sizeof text) || !text[0])
        return NULL;
    return xstrdup(text);
}

/* Type arguments become "[...]", as in Go's tracebacks (runtime.funcNameForPrint). */
static char *read_function_name(const struct go_file *file, uint64_t address)
{
    char *name = read_text(file, address);
    const char *open = name ? strchr(name, '[') : NULL;

    if (!open)
        return name;

    const char *close = strrchr(open, ']');
    char *short_name = xasprintf("%.*s[...]%s", (int)(open - name), name, close ? close + 1 : "");

    free(name);
    return short_name;
}

/* The outermost frame at `pc`, or with `skipped` 1 the call that is inlined into that. */
static bool frame_at(const struct go_file *file, const struct go_function *function, uint64_t pc,
                     size_t skipped, struct go_frame *frame)
{
    struct go_frame frames[FRAMES_MAX];
    size_t count = go_pclntab_frames(&file->data, function, pc, frames, FRAMES_MAX);

    if (count > skipped)
        *frame = frames[count - 1 - skipped];
    return count > skipped;
}

static bool is_named(const struct go_file *file, const struct go_frame *frame, const char *wanted)
{
    AUTO_FREE char *name = read_function_name(file, frame->function);

    return name && strcmp(name, wanted) == 0;
}

/* The compiler makes "T.M-fm" for the value of a method. It calls T.M, or has it inlined. */
static bool find_method(const struct go_file *file, const struct go_function *function,
                        struct go_frame *method)
{
    AUTO_FREE char *name = read_function_name(file, function->name);
    char *suffix = name ? strrchr(name, '-') : NULL;

    if (!suffix || strcmp(suffix, METHOD_VALUE_SUFFIX) != 0)
        return false;
    *suffix = '\0';

    AUTO_FREE go_uses uses = go_code_uses(&file->data, function);
    struct go_function callee;

    vec_each (use, &uses) {
        if ((frame_at(file, function, use->address, 1, method) ||
             (use->kind == GO_USE_CALL &&
              go_pclntab_function_at(&file->data, use->target, &callee) &&
              frame_at(file, &callee, callee.entry, 0, method))) &&
            is_named(file, method, name))
            return true;
    }
    return false;
}

/* The start function, behind any wrapper for the `go` statement or for a method's value. */
char *go_names_start(const struct go_files *files, uint64_t pc, char **location)
{
    struct go_function function, wrapped;
    struct go_frame start;
    const struct go_file *file = go_files_function_at(files, pc, &function);

    if (!file)
        return pc == GO_START_FOR_C ? xstrdup("(calls from C)") : NULL;
    if (go_pclntab_wrapped(&file->data, &function, &wrapped))
        function = wrapped;
    if (!find_method(file, &function, &start) &&
        !frame_at(file, &function, function.entry, 0, &start))
        start = (struct go_frame){.function = function.name};

    AUTO_FREE char *path = location && start.file ? read_text(file, start.file) : NULL;
    if (path)
        *location = xasprintf("%s:%d", basename(path), start.line);
    return read_function_name(file, start.function);
}

/* Frees `text`, and returns a copy that lasts as long as `files`. */
static const char *keep(struct go_files *files, char *text)
{
    const char *kept =
        text ? intern_bytes(&files->texts, intern_add(&files->texts, text, strlen(text))) : NULL;

    free(text);
    return kept;
}

size_t go_names_locate(struct go_files *files, uint64_t pc, struct code_location *locations,
                       size_t capacity)
{
    struct go_frame frames[FRAMES_MAX];
    struct go_function function;
    const struct go_file *file = go_files_function_at(files, pc, &function);

    if (!file)
        return 0;

    size_t count = go_pclntab_frames(&file->data, &function, pc - file->module->bias, frames,
                                     capacity < FRAMES_MAX ? capacity : FRAMES_MAX);

    for (size_t i = 0; i < count; i++) {
        locations[i] = (struct code_location){
            .function = keep(files, read_function_name(file, frames[i].function)),
            .file = frames[i].file ? keep(files, read_text(file, frames[i].file)) : NULL,
            .line = frames[i].line,
        };
        if (!locations[i].function)
            return i;
    }
    return count;
}
