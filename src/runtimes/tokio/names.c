/*
 * Every async function has a panic for a poll after it has returned. An emulation finds it, and
 * with it the function's place in the source, and its name unless it was inlined with no DWARF to
 * tell. The last resort is the name of what drops the task: a guess, as the compiler merges equal
 * functions.
 */
#include "runtimes/tokio/names.h"

#include <stdlib.h>
#include <string.h>

#include "runtimes/tokio/boxed.h"
#include "runtimes/tokio/locations.h"
#include "runtimes/tokio/type_text.h"
#include "target/elf/symbol_tables.h"
#include "target/symbols/demangle.h"
#include "target/symbols/symbols.h"

#define NAME_BYTES_MAX 2048
#define GUESSES_MAX 6

struct facts {
    char *certain; /* the future's type */
    struct guess {
        uint64_t function;
        char *future; /* as in that function's name */
    } guesses[GUESSES_MAX];
    size_t guess_count;
    uint64_t poll;  /* 0 until the poll has been emulated */
    uint64_t panic; /* the call; 0 if it is no async function */
    char *location;
};

struct tokio_names {
    const struct tokio_program *program;
    const struct module *module;
    struct symbols *symbols;
    struct facts *facts; /* by type */
    struct facts boxed;
};

static char *future_in_symbol(struct range_table *functions, uint64_t address)
{
    const char *symbol = range_table_find_name(functions, address);
    char name[NAME_BYTES_MAX];

    if (!symbol)
        return NULL;
    demangle(symbol, name, sizeof name);
    return tokio_text_future(name);
}

/* Guesses from the symbols of what `function` calls, if only to clean up after a panic. */
static void add_guesses(const struct tokio_image *image, struct range_table *functions,
                        uint64_t function, struct facts *facts)
{
    AUTO_FREE tokio_callees callees = tokio_image_callees(image, function);

    vec_each (callee, &callees) {
        struct guess guess = {.function = *callee};

        if (facts->guess_count == GUESSES_MAX)
            break;
        for (size_t i = 0; i < facts->guess_count; i++)
            guess.function = facts->guesses[i].function == guess.function ? 0 : guess.function;
        guess.future = future_in_symbol(functions, guess.function);
        if (guess.future)
            facts->guesses[facts->guess_count++] = guess;
    }
}

struct tokio_names *tokio_names_open(const struct tokio_program *program,
                                     const struct process *process, const struct module *module)
{
    struct tokio_names *names = xcalloc(1, sizeof *names);
    struct range_table functions = {0};

    *names = (struct tokio_names){program, module, symbols_open(process),
                                  .facts = xcalloc(program->types.count, sizeof *names->facts)};
    symbols_find(names->symbols, module->bias + program->image.text.address);
    symbol_tables_add_elf(&functions, module->elf->libelf);
    if (range_table_find(&functions, program->types.items->vtable.poll)) {
        for (size_t i = 0; i < program->types.count; i++) {
            const struct tokio_vtable *vtable = &program->types.items[i].vtable;

            names->facts[i].certain = future_in_symbol(&functions, vtable->poll);
            if (!names->facts[i].certain)
                add_guesses(&program->image, &functions, vtable->dealloc, &names->facts[i]);
        }

        AUTO_FREE tokio_uses uses = tokio_vtable_uses(program);

        /* Cell::new drops the task if it cannot be allocated. The program's code may drop any. */
        vec_each (use, &uses) {
            const char *user = range_table_find_name(&functions, use->place);

            if (!names->facts[use->index].certain && user && strstr(user, "5tokio7runtime"))
                add_guesses(&program->image, &functions,
                            range_table_find(&functions, use->place)->start,
                            &names->facts[use->index]);
        }
    }
    range_table_clear(&functions);
    return names;
}

static void clear_facts(struct facts *facts)
{
    free(facts->certain);
    for (size_t i = 0; i < facts->guess_count; i++)
        free(facts->guesses[i].future);
    free(facts->location);
    *facts = (struct facts){0};
}

void tokio_names_close(struct tokio_names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < names->program->types.count; i++)
        clear_facts(&names->facts[i]);
    clear_facts(&names->boxed);
    symbols_close(names->symbols);
    free(names->facts);
    free(names);
}

/* The text itself, or a slice of it. */
static bool is_resumed_message(const struct tokio_image *image, uint64_t address)
{
    static const char message[] = "`async fn` resumed after completion";
    char text[sizeof message - 1];

    for (int hops = 0; hops < 2 && tokio_image_read(image, address, text, sizeof text); hops++) {
        if (memcmp(text, message, sizeof text) == 0)
            return true;
        memcpy(&address, text, sizeof address);
    }
    return false;
}

/* From Rust 1.79 the message is not passed, but is the callee's own. */
static bool has_resumed_message(const struct tokio_image *image, uint64_t function)
{
    const size_t steps_max = 12;
    EMULATOR emulator = {0};

    emulator_begin(&emulator, image, function);
    while (emulator_step(&emulator, steps_max) && emulator.step.action != EMULATOR_CALL) {
        if (emulator.step.action == EMULATOR_TAKE_ADDRESS &&
            is_resumed_message(image, emulator.step.place))
            return true;
    }
    return false;
}

static void find_panic(struct emulator *emulator, size_t steps_max, struct facts *facts)
{
    const struct tokio_image *image = emulator->image;
    const struct emulated_value *arguments = emulator->step.arguments;
    struct tokio_location location;

    while (!facts->panic && emulator_step(emulator, steps_max)) {
        if (emulator->step.action == EMULATOR_CALL &&
            (is_resumed_message(image, arguments[0].bits)
                 ? tokio_image_location(image, arguments[2].bits, &location)
                 : tokio_image_location(image, arguments[0].bits, &location) &&
                       has_resumed_message(image, emulator->step.place))) {
            facts->panic = emulator->step.address;
            facts->location =
                xasprintf("%s:%u", tokio_text_short_path(location.file), location.line);
        }
    }
}

/* Continues an emulated poll that has reached the future, up to an async function's panic. */
static void find_function(struct tokio_names *names, struct emulator *emulator, struct facts *facts)
{
    find_panic(emulator, 4 * names->program->poll_steps + 400, facts);
    if (!facts->panic || facts->certain)
        return;

    const struct symbol *symbol = symbols_find(names->symbols, names->module->bias + facts->panic);
    const char *function = symbol->frames[0].function;

    /* Otherwise it was inlined into one of the closures or functions around a poll. */
    if (symbol->is_known && strstr(function, "{closure") &&
        !strstr(function, "tokio::runtime::task::") && !strstr(function, "core::") &&
        !strstr(function, "std::"))
        facts->certain = xstrdup(function);
}

static struct facts *facts_of(struct tokio_names *names, const struct tokio_type *type)
{
    struct facts *facts = &names->facts[type - names->program->types.items];
    EMULATOR emulator = {0};

    if (facts->poll)
        return facts;
    facts->poll = type->vtable.poll;
    if (!TOKIO_IS_BLOCKING(type->vtable.offsets) && tokio_try_poll(&emulator, names->program, type))
        find_function(names, &emulator, facts);
    return facts;
}

/* The result lasts until the next call. NULL if no future's vtable is there. */
static struct facts *facts_of_boxed(struct tokio_names *names, uint64_t address)
{
    const struct tokio_program *program = names->program;
    struct tokio_future_vtable vtable;
    EMULATOR emulator = {0};

    if (!tokio_image_read(&program->image, address, &vtable, sizeof vtable) ||
        !tokio_image_is_code(&program->image, vtable.poll))
        return NULL;
    clear_facts(&names->boxed);
    names->boxed.poll = vtable.poll;
    emulator_begin(&emulator, &program->image, vtable.poll);
    emulator.follows_calls = emulator.takes_one_path = true;
    emulator.heap_word = emulator_known(TOKIO_FILLER);
    emulator.thread_word = emulator_known(program->thread_word);
    find_function(names, &emulator, &names->boxed);
    return &names->boxed;
}

static bool is_same_future(struct tokio_names *names, const struct tokio_type *a,
                           const struct tokio_type *b)
{
    const char *here = facts_of(names, a)->location, *there = facts_of(names, b)->location;

    if (here || there)
        return here && there && strcmp(here, there) == 0;
    return a->vtable.schedule != b->vtable.schedule || a->vtable.poll == b->vtable.poll;
}

/* If another future's task calls it too, then its name is wrong for one of them. */
static bool is_shared(struct tokio_names *names, const struct tokio_type *type, uint64_t function)
{
    for (size_t i = 0; i < names->program->types.count; i++) {
        for (size_t j = 0; j < names->facts[i].guess_count; j++) {
            if (names->facts[i].guesses[j].function == function &&
                !is_same_future(names, type, &names->program->types.items[i]))
                return true;
        }
    }
    return false;
}

/* The address keeps it apart from others that run the same code. */
static char *name_by_address(const struct tokio_image *image, const char *prefix, uint64_t vtable,
                             uint64_t poll)
{
    struct tokio_location location;

    if (!tokio_nearest_location(image, poll, &location))
        return xasprintf("%stask 0x%lx", prefix, vtable);
    return xasprintf("%stask 0x%lx via %s:%u", prefix, vtable, tokio_text_short_path(location.file),
                     location.line);
}

char *tokio_names_name(struct tokio_names *names, uint64_t vtable, char **location)
{
    const struct tokio_type *type = tokio_type_at(names->program, vtable);
    const struct facts *facts = type ? facts_of(names, type) : facts_of_boxed(names, vtable);

    if (!facts)
        return NULL;
    if (location && facts->location)
        *location = xstrdup(facts->location);

    const char *prefix =
        type && TOKIO_IS_BLOCKING(type->vtable.offsets) ? TOKIO_BLOCKING_PREFIX : "";
    const char *future = facts->certain;
    bool is_block = false;

    for (size_t i = 0; type && !future && i < facts->guess_count; i++)
        future =
            is_shared(names, type, facts->guesses[i].function) ? NULL : facts->guesses[i].future;

    /* All forms of a generic function have one location, so a guess may be of any of them. */
    AUTO_FREE char *function =
        future ? tokio_text_function(future, facts->certain, &is_block) : NULL;
    const char *mark = facts->certain ? "" : "?";

    if (function && is_block && facts->location)
        return xasprintf("%s%s at %s", function, mark, facts->location);
    if (function)
        return xasprintf("%s%s%s", prefix, function, mark);
    if (facts->location)
        return xasprintf("task at %s", facts->location);
    return name_by_address(&names->program->image, prefix, vtable, facts->poll);
}
