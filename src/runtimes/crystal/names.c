#include "runtimes/crystal/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "target/elf/symbol_tables.h"

void crystal_names_free(struct crystal_names *names)
{
    if (names->symbols)
        symbols_close(names->symbols);
    intern_clear(&names->texts);
}

/* A proc's symbol is like "~proc2Proc(Nil)@src/file.cr:7". */
static const char *place_of_proc(const char *symbol)
{
    const char *at = strncmp(symbol, "~proc", 5) == 0 ? strchr(symbol, '@') : NULL;

    return at ? basename(at + 1) : NULL;
}

/* Where the method's name begins, after the last "#" or "::" of its owner; or NULL. */
static const char *method_of(const char *name, const char **owner_end)
{
    const char *method = NULL;
    int depth = 0;

    *owner_end = NULL;
    for (const char *at = name; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth != 0)
            continue;
        if (*at == '@' && !*owner_end)
            *owner_end = at;
        if (*at == '#')
            return at;
        if (at[0] == ':' && at[1] == ':')
            method = at++;
        else if (*at == ':' || *at == '<')
            break;
    }
    return method;
}

char *crystal_demangle(const char *symbol)
{
    if (place_of_proc(symbol))
        return xasprintf("->%s", place_of_proc(symbol));
    if (symbol[0] != '*')
        return xstrdup(symbol);

    const char *name = symbol + 1, *owner_end;
    const char *separator = method_of(name, &owner_end);
    const char *method = !separator ? name : separator + (*separator == '#' ? 1 : 2);
    /* An operator may itself be made of "<", and the types of its arguments follow one more. */
    size_t angles = strspn(method, "<");
    bool has_arguments = angles > 0 && method[angles] != '=' && method[angles] != ':';
    size_t length = has_arguments ? angles - 1 : angles + strcspn(method + angles, "<:");

    if (!separator)
        return xasprintf("%.*s", (int)length, method);
    owner_end = owner_end && owner_end < separator ? owner_end : separator;
    return xasprintf("%.*s%s%.*s", (int)(owner_end - name), name, *separator == '#' ? "#" : ".",
                     (int)length, method);
}

const char *crystal_method_name(const char *demangled)
{
    const char *method = demangled + strlen(demangled);

    while (method > demangled && method[-1] != '#' && method[-1] != '.')
        method--;
    return method;
}

static const char *keep(struct crystal_names *names, const char *text)
{
    return text ? intern_bytes(&names->texts, intern_add(&names->texts, text, strlen(text))) : NULL;
}

/* A method's name does not start with a capital. */
static bool is_class_alone(const char *symbol)
{
    const char *owner_end, *separator = method_of(symbol, &owner_end);

    return symbol[0] == '*' && (!separator || *separator == ':') &&
           isupper((unsigned char)(separator ? separator[2] : symbol[1]));
}

/* The first line of a block's code is the one that its symbol would have told. */
static char *symbol_of_block(struct crystal_names *names, const struct module *module,
                             uint64_t address)
{
    uint64_t start = symbol_tables_function_start(module->elf, address - module->bias);
    const struct symbol *symbol = symbols_find(names->symbols, start + module->bias);
    const struct symbol_frame *frame = &symbol->frames[symbol->frame_count - 1];

    return frame->file ? xasprintf("%s@%s:%d", frame->function, frame->file, frame->line)
                       : xasprintf("%s@%s+0x%" PRIx64, frame->function, module->path, start);
}

/* lld, which Crystal prefers, takes what follows "@" in a debug build's symbols for a version, and
 * drops it. That leaves a block with no place, and an inherited or generic method with no name. */
const struct symbol *crystal_names_find(struct crystal_names *names, uint64_t address)
{
    if (!names->symbols)
        names->symbols = symbols_open(names->process);

    const struct symbol *symbol = symbols_find(names->symbols, address);
    const char *cut = symbol->frames[symbol->frame_count - 1].function;
    AUTO_FREE char *whole = NULL;

    if (symbol->bare_name && is_class_alone(cut))
        whole = xasprintf("%s#%s:", cut, symbol->bare_name);
    else if (symbol->module && strncmp(cut, "~proc", 5) == 0 && !strchr(cut, '@'))
        whole = symbol_of_block(names, symbol->module, address);
    else
        return symbol;
    names->mended = *symbols_find(names->symbols, address);
    names->mended.frames[names->mended.frame_count - 1].function = keep(names, whole);
    return &names->mended;
}

size_t crystal_names_locate(struct crystal_names *names, uint64_t address,
                            struct code_location *frames, size_t capacity)
{
    if (address > INT64_MAX)
        return 0;

    const struct symbol *symbol = crystal_names_find(names, address);
    size_t count = MIN(symbol->frame_count, capacity);

    for (size_t i = 0; i < count; i++) {
        const struct symbol_frame *frame = &symbol->frames[i];
        AUTO_FREE char *function = crystal_demangle(frame->function);

        frames[i] =
            (struct code_location){keep(names, function), keep(names, frame->file), frame->line};
    }
    return count;
}

bool crystal_names_is_in(struct crystal_names *names, uint64_t address, const char *method)
{
    const struct symbol *symbol = crystal_names_find(names, address);

    for (size_t i = 0; i < symbol->frame_count; i++) {
        AUTO_FREE char *name = crystal_demangle(symbol->frames[i].function);

        if (strcmp(crystal_method_name(name), method) == 0)
            return true;
    }
    return false;
}

char *crystal_names_block(struct crystal_names *names, uint64_t address)
{
    const struct symbol *symbol = crystal_names_find(names, address);
    const char *place = place_of_proc(symbol->frames[symbol->frame_count - 1].function);

    return place ? xstrdup(place) : NULL;
}
