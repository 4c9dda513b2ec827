#include "runtimes/go/types.h"

#include <string.h>

#include "runtimes/go/code.h"

#define KIND_MASK 0x1f
#define KIND_MAP 21
#define KIND_POINTER 22
#define KIND_SLICE 23
#define KIND_STRING 24
#define KIND_STRUCT 25
#define FIELDS_MAX 512
#define STRUCT_SIZE_MAX (1U << 20)
#define EMBEDDING_MAX 4

/* internal/abi.Type (runtime._type up to 1.20), and what follows it for pointers and structures. */
struct type {
    uint64_t size, pointer_bytes;
    uint32_t hash;
    uint8_t flags, align, field_align, kind;
    uint64_t equal, gc_data;
    uint32_t name, pointer_to_this;
    uint64_t element; /* of a pointer or slice; the key of a map */
    uint64_t fields, field_count;
};

/* internal/abi.StructField */
struct field {
    uint64_t name, type, offset;
};

struct reader {
    const struct go_moduledata *module;
    uint64_t types;        /* what the offsets of the types' names count from */
    unsigned offset_shift; /* up to 1.18 the lowest bit of an offset marks an embedded field */
    struct error *error;
};

struct wanted_field {
    const char *name;
    uint64_t size;
    __u32 *offset;
};

static bool read_type(const struct reader *reader, uint64_t address, struct type *type)
{
    uint64_t words[sizeof *type / sizeof(uint64_t)];

    if (address < reader->types ||
        !go_image_read_words(reader->module->image, address, words, ARRAY_SIZE(words)))
        return false;
    memcpy(type, words, sizeof *type);
    return true;
}

/* A name is a byte of flags and a counted string. A type shares "*T" with its pointer type. */
static bool name_is(const struct reader *reader, uint64_t address, const char *wanted)
{
    char name[GO_SHORT_NAME_MAX];

    return go_image_read_counted(reader->module->image, address + 1, name, sizeof name) &&
           strcmp(name + (name[0] == '*'), wanted) == 0;
}

static bool is_kind(const struct type *type, unsigned kind)
{
    return (type->kind & KIND_MASK) == kind;
}

static bool is_struct_named(const struct reader *reader, const struct type *type, const char *name)
{
    return is_kind(type, KIND_STRUCT) && type->size <= STRUCT_SIZE_MAX &&
           type->field_count <= FIELDS_MAX && name_is(reader, reader->types + type->name, name);
}

/* A function that allocates a value loads the address of its type's descriptor. */
static bool find_loaded_type(const struct reader *reader, const go_uses *uses, const char *name,
                             struct type *type)
{
    vec_each (use, uses) {
        if (use->kind == GO_USE_ADDRESS && read_type(reader, use->target, type) &&
            !is_kind(type, KIND_POINTER) && name_is(reader, reader->types + type->name, name))
            return true;
    }
    return false;
}

static bool find_struct(const struct reader *reader, const go_uses *allocator, const char *name,
                        struct type *type)
{
    return find_loaded_type(reader, allocator, name, type) && is_struct_named(reader, type, name);
}

static bool read_field(const struct reader *reader, const struct type *parent, uint64_t index,
                       struct field *field)
{
    uint64_t words[3];

    if (index >= parent->field_count ||
        !go_image_read_words(reader->module->image, parent->fields + index * sizeof words, words,
                             ARRAY_SIZE(words)))
        return false;
    *field = (struct field){words[0], words[1], words[2] >> reader->offset_shift};
    return true;
}

/* Learns how descriptors are to be read from that of runtime.g, whose name is known. */
static int open_reader(const struct go_moduledata *module, struct reader *reader, struct type *g,
                       struct error *error)
{
    AUTO_FREE go_uses malg = go_code_uses_named(module, "runtime.malg");
    struct field last;

    for (size_t i = 0; i < GO_MOVING_WORDS; i++) {
        *reader = (struct reader){module, module->moving_words[i], .error = error};
        if (find_struct(reader, &malg, "runtime.g", g)) {
            reader->offset_shift =
                read_field(reader, g, g->field_count - 1, &last) && last.offset > g->size;
            return 0;
        }
    }
    return fail(error, STATUS_NO_RUNTIME, "runtime.malg does not lead to the type runtime.g");
}

static bool find_field(const struct reader *reader, const struct type *parent, const char *name,
                       __u32 *offset, struct type *type)
{
    struct field field;

    for (uint64_t i = 0; read_field(reader, parent, i, &field); i++) {
        if (!name_is(reader, field.name, name))
            continue;
        *offset = field.offset;
        return read_type(reader, field.type, type) && field.offset <= parent->size &&
               type->size <= parent->size - field.offset;
    }
    return false;
}

static int find_fields(const struct reader *reader, const struct type *parent,
                       const char *parent_name, const struct wanted_field *wanted)
{
    for (; wanted->name; wanted++) {
        struct type type;

        if (!find_field(reader, parent, wanted->name, wanted->offset, &type) ||
            type.size != wanted->size || type.align == 0 || *wanted->offset % type.align != 0)
            return fail(reader->error, STATUS_NO_RUNTIME,
                        "runtime.%s has no field %s of %llu bytes", parent_name, wanted->name,
                        (unsigned long long)wanted->size);
    }
    return 0;
}

static int find_saved_registers(const struct reader *reader, const struct type *g,
                                struct go_config *config)
{
    const struct wanted_field fields[] = {
        {"sp", 8, &config->g_sched_sp},
        {"pc", 8, &config->g_sched_pc},
        {"bp", 8, &config->g_sched_fp},
        {"ctxt", 8, &config->g_sched_ctxt},
        {0},
    };
    struct type gobuf;
    __u32 sched;

    if (!find_field(reader, g, "sched", &sched, &gobuf) ||
        !is_struct_named(reader, &gobuf, "runtime.gobuf"))
        return fail(reader->error, STATUS_NO_RUNTIME, "runtime.g has no gobuf named sched");
    if (find_fields(reader, &gobuf, "gobuf", fields) < 0)
        return -1;
    for (const struct wanted_field *field = fields; field->name; field++)
        *field->offset += sched;
    return 0;
}

static int find_m(const struct reader *reader, const struct type *g, __u32 *g_m,
                  const struct wanted_field *fields)
{
    struct type pointer, m;

    if (!find_field(reader, g, "m", g_m, &pointer) || !is_kind(&pointer, KIND_POINTER) ||
        !read_type(reader, pointer.element, &m) || !is_struct_named(reader, &m, "runtime.m"))
        return fail(reader->error, STATUS_NO_RUNTIME, "runtime.g has no pointer to its m");
    return find_fields(reader, &m, "m", fields);
}

static bool read_field_type(const struct reader *reader, const struct type *parent, uint64_t index,
                            struct type *type)
{
    struct field field;

    return is_kind(parent, KIND_STRUCT) && read_field(reader, parent, index, &field) &&
           read_type(reader, field.type, type);
}

static bool is_pair_of_strings(const struct reader *reader, const struct type *type)
{
    struct type key, value;

    return type->field_count == 2 && read_field_type(reader, type, 0, &key) &&
           read_field_type(reader, type, 1, &value) && is_kind(&key, KIND_STRING) &&
           is_kind(&value, KIND_STRING);
}

static enum go_labels_form labels_form_of(const struct reader *reader, struct type type)
{
    struct type inner;
    struct go_function function;

    for (int depth = 0; depth < EMBEDDING_MAX && read_field_type(reader, &type, 0, &inner); depth++)
        type = inner;
    if (!read_type(reader, type.element, &inner))
        return GO_LABELS_UNKNOWN;
    if (is_kind(&type, KIND_SLICE) && is_pair_of_strings(reader, &inner))
        return GO_LABELS_SLICE;
    /* Only the maps of up to 1.23 have buckets to evacuate. */
    if (is_kind(&type, KIND_MAP) && is_kind(&inner, KIND_STRING) &&
        go_pclntab_function_named(reader->module, "runtime.evacuate_faststr", &function))
        return GO_LABELS_MAP;
    return GO_LABELS_UNKNOWN;
}

/* Every set of labels is made by pprof.WithLabels, so a program that lacks it has none to check. */
static void check_labels_form(const struct reader *reader, __u8 *form)
{
    struct type type;
    AUTO_FREE go_uses uses = go_code_uses_named(reader->module, "runtime/pprof.WithLabels");

    if (uses.count)
        *form = find_loaded_type(reader, &uses, "pprof.labelMap", &type)
                    ? labels_form_of(reader, type)
                    : GO_LABELS_UNKNOWN;
}

static __u32 find_wait_stamp(const struct reader *reader, const struct type *g)
{
    struct type type;
    __u32 offset;
    bool is_found = find_field(reader, g, "trackingStamp", &offset, &type) ||
                    find_field(reader, g, "runnableStamp", &offset, &type);

    return is_found && type.size == 8 ? offset : 0;
}

int go_types_find_offsets(const struct go_moduledata *module, struct go_config *config,
                          struct error *error)
{
    const struct wanted_field g_fields[] = {
        {"stack", 16, &config->g_stack},
        {"goid", 8, &config->g_goid},
        {"atomicstatus", 4, &config->g_atomicstatus},
        {"waitreason", 1, &config->g_waitreason},
        {"startpc", 8, &config->g_startpc},
        {"preempt", 1, &config->g_preempt},
        {"asyncSafePoint", 1, &config->g_async_safe_point},
        {"labels", 8, &config->g_labels},
        {"trackingSeq", 1, &config->g_tracking_seq},
        {"schedlink", 8, &config->g_schedlink},
        {0},
    };
    const struct wanted_field m_fields[] = {
        {"curg", 8, &config->m_curg},
        {"p", 8, &config->m_p},
        {"procid", 8, &config->m_procid},
        {"ncgo", 4, &config->m_ncgo},
        {"incgo", 1, &config->m_incgo},
        {"locks", 4, &config->m_locks},
        {"nextp", 8, &config->m_nextp},
        {"oldp", 8, &config->m_oldp},
        {"syscalltick", 4, &config->m_syscalltick},
        {"lockedg", 8, &config->m_lockedg},
        {0},
    };
    const struct wanted_field p_fields[] = {
        {"runqhead", 4, &config->p_runqhead},
        {"runqtail", 4, &config->p_runqtail},
        {"runq", sizeof(uint64_t[GO_RUNQ_SIZE]), &config->p_runq},
        {"runnext", 8, &config->p_runnext},
        {"schedtick", 4, &config->p_schedtick},
        {"m", 8, &config->p_m},
        {"status", 4, &config->p_status},
        {"syscalltick", 4, &config->p_syscalltick},
        {0},
    };
    struct reader reader;
    struct type g, p;
    AUTO_FREE go_uses procresize = go_code_uses_named(module, "runtime.procresize");

    if (open_reader(module, &reader, &g, error) < 0 ||
        find_fields(&reader, &g, "g", g_fields) < 0 ||
        find_saved_registers(&reader, &g, config) < 0 ||
        find_m(&reader, &g, &config->g_m, m_fields) < 0)
        return -1;
    if (!find_struct(&reader, &procresize, "runtime.p", &p))
        return fail(error, STATUS_NO_RUNTIME,
                    "runtime.procresize does not lead to the type runtime.p");
    config->g_wait_stamp = find_wait_stamp(&reader, &g);
    check_labels_form(&reader, &config->labels_form);
    return find_fields(&reader, &p, "p", p_fields);
}

int go_types_find_layout(const struct go_moduledata *module, struct go_layout *layout,
                         struct error *error)
{
    const struct wanted_field g_fields[] = {
        {"syscallsp", 8, &layout->g_syscallsp},
        {"syscallpc", 8, &layout->g_syscallpc},
        {"gopc", 8, &layout->g_gopc},
        {0},
    };
    const struct wanted_field m_fields[] = {
        {"g0", 8, &layout->m_g0},
        {"alllink", 8, &layout->m_alllink},
        {"mstartfn", 8, &layout->m_mstartfn},
        {0},
    };
    struct reader reader;
    struct type g, id;
    __u32 g_m;

    if (open_reader(module, &reader, &g, error) < 0 || find_fields(&reader, &g, "g", g_fields) < 0)
        return -1;
    if (g.size > GO_G_BYTES_MAX)
        return fail(error, STATUS_NO_RUNTIME, "runtime.g is larger than in any release of Go");
    layout->g_bytes = g.size;
    if (!find_field(&reader, &g, "parentGoid", &layout->g_parent_goid, &id) || id.size != 8)
        layout->g_parent_goid = 0;
    return find_m(&reader, &g, &g_m, m_fields);
}
