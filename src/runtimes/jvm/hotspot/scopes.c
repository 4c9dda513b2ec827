#include "runtimes/jvm/hotspot/scopes.h"

#include <sys/param.h>

#include "runtimes/jvm/hotspot/stream.h"

#define MAX_DEPTH 256
#define SCOPE_HEAD_BYTES 15 /* three numbers */

/* Where the parts of an nmethod's debug information are. */
struct parts {
    uint64_t pc_descs, pc_descs_end; /* PcDescs, in order of address */
    uint64_t scopes;
    uint64_t metadata, metadata_end;
};

static uint64_t offset_in(const struct hotspot *vm, uint64_t nmethod, const char *member)
{
    uint32_t offset;

    return hotspot_member(vm, nmethod, member, &offset, sizeof offset) ? offset : 0;
}

/* JDK 23 moved PcDescs and scopes out of the blob, and JDK 25 the metadata. */
static struct parts find_parts(const struct hotspot *vm, const struct blob *blob)
{
    uint64_t nmethod = blob->start;
    uint64_t outside = hotspot_follow(vm, nmethod, "nmethod::_immutable_data");
    uint64_t pc_descs = offset_in(vm, nmethod, "nmethod::_scopes_pcs_offset");
    struct parts parts;
    uint16_t offset;

    if (!outside) {
        parts.pc_descs = nmethod + pc_descs;
        parts.pc_descs_end = nmethod + offset_in(vm, nmethod, "nmethod::_dependencies_offset");
        parts.scopes = hotspot_follow(vm, nmethod, "CompiledMethod::_scopes_data_begin");
        parts.metadata = nmethod + offset_in(vm, nmethod, "nmethod::_metadata_offset");
        parts.metadata_end = parts.scopes;
        return parts;
    }
    parts.pc_descs = outside + pc_descs;
    parts.scopes = outside + offset_in(vm, nmethod, "nmethod::_scopes_data_offset");
    parts.pc_descs_end = parts.scopes;
    if (hotspot_member(vm, nmethod, "nmethod::_metadata_offset", &offset, sizeof offset)) {
        parts.metadata = nmethod + offset_in(vm, nmethod, "CodeBlob::_data_offset") + offset;
        parts.metadata_end = blob->end;
        return parts;
    }

    uint64_t data = hotspot_follow(vm, nmethod, "CodeBlob::_mutable_data");
    parts.metadata = data + offset_in(vm, nmethod, "CodeBlob::_relocation_size");
    parts.metadata_end = data + offset_in(vm, nmethod, "CodeBlob::_mutable_data_size");
    return parts;
}

/* The first PcDesc at or after an offset in the code; 0 if there is none. */
static uint64_t find_pc_desc(const struct hotspot *vm, const struct parts *parts, int64_t wanted,
                             int32_t *offset)
{
    int64_t size = hotspot_size(vm, "PcDesc");
    uint64_t found = 0;

    if (size <= 0 || parts->pc_descs_end < parts->pc_descs)
        return 0;
    for (uint64_t low = 0, high = (parts->pc_descs_end - parts->pc_descs) / size; low < high;) {
        uint64_t middle = low + (high - low) / 2, pc_desc = parts->pc_descs + middle * size;
        int32_t here;

        if (!hotspot_member(vm, pc_desc, "PcDesc::_pc_offset", &here, sizeof here))
            return 0;
        if (here < wanted) {
            low = middle + 1;
        } else {
            high = middle;
            found = pc_desc;
            *offset = here;
        }
    }
    return found;
}

/* ScopeDesc::decode_body: each scope starts with its caller's offset, its method and a bytecode. */
static size_t follow_scopes(const struct hotspot *vm, const struct parts *parts, uint64_t offset,
                            struct scope scopes[SCOPES_MAX])
{
    size_t depth = 0;

    for (; offset && depth < MAX_DEPTH; depth++) {
        uint8_t bytes[SCOPE_HEAD_BYTES];
        struct hotspot_stream stream = hotspot_stream_of(bytes, sizeof bytes, vm->major);

        if (!hotspot_read(vm, parts->scopes + offset, bytes, sizeof bytes))
            return 0;
        offset = hotspot_stream_number(&stream);

        uint64_t method = hotspot_stream_number(&stream);
        /* Beyond SCOPES_MAX, the last entry is overwritten, so that the outermost scope is kept. */
        scopes[MIN(depth, SCOPES_MAX - 1)] = (struct scope){
            .method = hotspot_pointer(vm, parts->metadata + 8 * (method - 1)),
            .bytecode_index = (int32_t)(hotspot_stream_number(&stream) - 1),
        };
        if (stream.has_failed || !method)
            return 0;
    }
    return offset ? 0 : MIN(depth, SCOPES_MAX);
}

size_t hotspot_scopes_read(const struct hotspot *vm, const struct blob *blob, uint64_t address,
                           enum scope_match match, struct scope scopes[SCOPES_MAX])
{
    /* A PcDesc describes the instructions that end at its offset. */
    int64_t wanted = (int64_t)(address - blob->code) + (match == SCOPE_OF_INSTRUCTION);
    struct parts parts = find_parts(vm, blob);
    int32_t found = 0;
    uint64_t pc_desc = find_pc_desc(vm, &parts, wanted, &found);

    if (!pc_desc || (match == SCOPE_OF_CALL && found != wanted))
        return 0;

    size_t count =
        follow_scopes(vm, &parts, offset_in(vm, pc_desc, "PcDesc::_scope_decode_offset"), scopes);
    if (count && scopes[count - 1].method == blob->method)
        return count;

    /* The scopes have an unknown layout, but the address is certainly in the blob's own method. */
    scopes[0] = (struct scope){blob->method, -1};
    return 1;
}

size_t hotspot_metadata_read(const struct hotspot *vm, const struct blob *blob, uint64_t *out,
                             size_t capacity)
{
    struct parts parts = find_parts(vm, blob);
    size_t count = MIN((parts.metadata_end - parts.metadata) / sizeof *out, capacity);

    return hotspot_read(vm, parts.metadata, out, count * sizeof *out) ? count : 0;
}
