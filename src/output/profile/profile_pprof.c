/* Protocol buffers merge when concatenated, so each item goes out as a message of its own and the
 * whole file is never in memory. */
#include <inttypes.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"
#include "output/profile/profile_words.h"
#include "output/profile/profile_write.h"
#include "pprof.pb-c.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define OWN_LABELS 3

struct writer {
    ProtobufCBuffer sink; /* first, so that append() can find the rest */
    FILE *out;
    z_stream gzip;
    const struct profile *profile;
    struct intern raw_strings, functions;
};

static void compress_bytes(struct writer *writer, const uint8_t *bytes, size_t size, int flush)
{
    uint8_t block[1 << 14];

    writer->gzip.next_in = bytes;
    writer->gzip.avail_in = size;
    do {
        writer->gzip.next_out = block;
        writer->gzip.avail_out = sizeof block;
        deflate(&writer->gzip, flush);
        fwrite(block, 1, sizeof block - writer->gzip.avail_out, writer->out);
    } while (writer->gzip.avail_out == 0);
    writer->gzip.next_out = NULL;
}

static void append(ProtobufCBuffer *sink, size_t size, const uint8_t *bytes)
{
    compress_bytes((struct writer *)sink, bytes, size, Z_NO_FLUSH);
}

/* Writes a Profile that holds one item in one of its lists. */
#define write_item(writer, list, item)                          \
    do {                                                        \
        Pprof__Profile part = PPROF__PROFILE__INIT;             \
        __typeof__(*part.list) only = (item);                   \
        part.n_##list = 1;                                      \
        part.list = &only;                                      \
        pprof__profile__pack_to_buffer(&part, &(writer)->sink); \
    } while (0)

/* pprof prints names as they are, so they are made printable here. */
static int64_t string_index(struct writer *writer, const char *text)
{
    size_t known = intern_count(&writer->raw_strings);
    uint32_t index = intern_add(&writer->raw_strings, text, text ? strlen(text) : 0);

    if (index == known) {
        AUTO_FREE char *printable = text_printable(text ?: "");

        write_item(writer, strings, printable);
    }
    return index;
}

static uint64_t function_id(struct writer *writer, const struct profile_frame *frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    size_t known = intern_count(&writer->functions);

    function.name_text = string_index(writer, frame->function);
    function.file_text = string_index(writer, frame->file);

    int64_t key[] = {function.name_text, function.file_text};
    function.id = intern_add(&writer->functions, key, sizeof key) + 1;
    if (function.id > known)
        write_item(writer, functions, &function);
    return function.id;
}

static void write_header(struct writer *writer)
{
    static const char *const time_names[] = {[PROFILE_CPU] = "cpu",
                                             [PROFILE_OFF_CPU] = "off_cpu",
                                             [PROFILE_PARKED] = "parked",
                                             [PROFILE_SCOPES] = "wall"};
    const struct profile *profile = writer->profile;
    struct profile_notes notes = profile_notes(profile);
    Pprof__Quantity count = PPROF__QUANTITY__INIT, time = PPROF__QUANTITY__INIT;
    Pprof__Profile header = PPROF__PROFILE__INIT;

    count.name_text = string_index(writer, "samples");
    count.unit_text = string_index(writer, "count");
    time.name_text = string_index(writer, time_names[profile->kind]);
    time.unit_text = string_index(writer, "nanoseconds");
    write_item(writer, quantities, &count);
    write_item(writer, quantities, &time);

    header.start_unix_ns = profile->start_unix_ns;
    header.duration_ns = profile->duration_ns;
    header.period_quantity = profile->period_ns ? &time : &count;
    header.period = profile->period_ns ?: 1;
    pprof__profile__pack_to_buffer(&header, &writer->sink);

    write_item(writer, comment_text, string_index(writer, profile_title(profile).text));
    write_item(writer, comment_text, string_index(writer, profile_summary(profile).text));
    for (size_t i = 0; i < notes.count; i++)
        write_item(writer, comment_text, string_index(writer, notes.lines[i].text));
}

static void write_mapping(struct writer *writer, uint32_t id, bool has_lines)
{
    struct profile_mapping source = profile_mapping(writer->profile, id);
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;

    mapping.id = id;
    mapping.start = source.start;
    mapping.end = source.end;
    mapping.file_offset = source.file_offset;
    mapping.path_text = string_index(writer, source.path);
    mapping.build_id_text = string_index(writer, source.build_id);
    mapping.has_functions = true;
    mapping.has_files = mapping.has_lines = mapping.has_inlined_frames = has_lines;
    write_item(writer, mappings, &mapping);
}

static void write_location(struct writer *writer, uint32_t id,
                           const struct profile_location *source)
{
    Pprof__Frame frames[PROFILE_MAX_INLINED], *pointers[PROFILE_MAX_INLINED];
    Pprof__Location location = PPROF__LOCATION__INIT;

    for (size_t i = 0; i < source->frame_count; i++) {
        pprof__frame__init(pointers[i] = &frames[i]);
        frames[i].function_id = function_id(writer, &source->frames[i]);
        frames[i].line = source->frames[i].line;
    }
    location.id = id + 1;
    location.mapping_id = source->mapping;
    location.address = source->address;
    location.n_frames = source->frame_count;
    location.frames = pointers;
    write_item(writer, locations, &location);
}

struct label_list {
    Pprof__Label labels[OWN_LABELS + PROFILE_MAX_LABELS];
    Pprof__Label *pointers[OWN_LABELS + PROFILE_MAX_LABELS];
    size_t count;
};

static void add_label(struct writer *writer, struct label_list *list, const char *key,
                      const char *value)
{
    Pprof__Label *label = &list->labels[list->count];

    pprof__label__init(label);
    label->key_text = string_index(writer, key);
    label->value_text = string_index(writer, value);
    list->pointers[list->count++] = label;
}

/* As text, because pprof rounds numeric labels as if they were sizes. */
static void add_id_label(struct writer *writer, struct label_list *list, const char *key,
                         uint64_t id)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRIu64, id);
    if (id)
        add_label(writer, list, key, text);
}

/* A label of the program's that has the name of one of ours becomes "label:NAME". */
static void add_program_label(struct writer *writer, struct label_list *list,
                              const struct profile_label *label)
{
    bool clashes = strcmp(label->key, "fiber") == 0 || strcmp(label->key, "group") == 0 ||
                   strcmp(label->key, "worker") == 0;
    AUTO_FREE char *key = xasprintf("%s%s", clashes ? "label:" : "", label->key);

    add_label(writer, list, key, label->value);
}

static void write_sample(struct writer *writer, const struct profile_sample *source)
{
    uint64_t location_ids[PROFILE_MAX_DEPTH + 1];
    int64_t values[] = {source->count, source->weight_ns};
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    struct label_list list = {.count = 0};

    for (size_t i = 0; i < source->depth; i++)
        location_ids[i] = source->stack[i] + 1;
    add_id_label(writer, &list, "fiber", source->fiber);
    add_id_label(writer, &list, "worker", source->worker);
    if (source->group)
        add_label(writer, &list, "group", *source->group ? source->group : "(unnamed)");
    for (size_t i = 0; i < source->label_count; i++)
        add_program_label(writer, &list, &source->labels[i]);

    sample.n_location_ids = source->depth;
    sample.location_ids = location_ids;
    sample.n_values = ARRAY_SIZE(values);
    sample.values = values;
    sample.n_labels = list.count;
    sample.labels = list.pointers;
    write_item(writer, samples, &sample);
}

static void *allocate(void *context, uInt count, uInt size)
{
    (void)context;
    return xcalloc(count, size);
}

void profile_pprof_write(FILE *out, const struct profile *profile)
{
    struct writer writer = {
        .sink.append = append, .out = out, .gzip.zalloc = allocate, .profile = profile};
    AUTO_FREE bool *has_lines = xcalloc(profile_mapping_count(profile) + 1, sizeof *has_lines);

    /* With fixed settings and an allocator that cannot fail, neither can this. */
    deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
                 Z_DEFAULT_STRATEGY);
    string_index(&writer, "");
    write_header(&writer);
    for (size_t id = 0; id < profile_location_count(profile); id++) {
        struct profile_location location = profile_location(profile, id);

        has_lines[location.mapping] |= location.frames[0].line > 0;
        write_location(&writer, id, &location);
    }
    for (size_t id = 1; id <= profile_mapping_count(profile); id++)
        write_mapping(&writer, id, has_lines[id]);
    for (size_t i = 0; i < profile_sample_count(profile); i++) {
        struct profile_sample sample = profile_sample(profile, i);
        write_sample(&writer, &sample);
    }
    compress_bytes(&writer, NULL, 0, Z_FINISH);
    deflateEnd(&writer.gzip);
    intern_clear(&writer.raw_strings);
    intern_clear(&writer.functions);
}
