#include "capture/kernel/kernel_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "capture/kernel/host.h"

/* The kernel's BTF, read in place: libbpf would copy its megabytes first. */
struct kernel_btf {
    void *bytes;
    size_t size;
    const char *strings;
    VEC(const struct btf_type *) types; /* by id */
    int *new_ids;                       /* likewise; 0 until that type is copied */
};

/* Before Linux 6.16 the file cannot be mapped. Sets errno if it fails. */
static bool read_file(struct kernel_btf *kernel)
{
    AUTO_CLOSE int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    kernel->size = lseek(fd, 0, SEEK_END);
    kernel->bytes = mmap(NULL, kernel->size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (kernel->bytes != MAP_FAILED)
        return true;
    kernel->bytes =
        mmap(NULL, kernel->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (kernel->bytes == MAP_FAILED)
        return false;
    for (ssize_t done = 0, got; done < (ssize_t)kernel->size; done += got) {
        errno = EIO; /* for an early end */
        if ((got = pread(fd, kernel->bytes + done, kernel->size - done, done)) <= 0)
            return false;
    }
    return true;
}

static int index_types(struct kernel_btf *kernel)
{
    /* The bytes that follow a btf_type: once, and for each of its members. */
    static const uint8_t once[NR_BTF_KINDS] = {
        [BTF_KIND_INT] = 4, [BTF_KIND_ARRAY] = 12, [BTF_KIND_VAR] = 4, [BTF_KIND_DECL_TAG] = 4};
    static const uint8_t each[NR_BTF_KINDS] = {
        [BTF_KIND_STRUCT] = 12, [BTF_KIND_UNION] = 12,     [BTF_KIND_ENUM] = 8,
        [BTF_KIND_ENUM64] = 12, [BTF_KIND_FUNC_PROTO] = 8, [BTF_KIND_DATASEC] = 12};
    const struct btf_header *header = kernel->bytes;
    const void *at = kernel->bytes + header->hdr_len + header->type_off,
               *end = at + header->type_len;

    kernel->strings = kernel->bytes + header->hdr_len + header->str_off;
    *vec_push(&kernel->types) = NULL; /* void */
    for (; at < end && btf_kind(at) <= BTF_KIND_ENUM64;
         at +=
         sizeof(struct btf_type) + once[btf_kind(at)] + (size_t)each[btf_kind(at)] * btf_vlen(at))
        *vec_push(&kernel->types) = at;
    kernel->new_ids = xcalloc(kernel->types.count, sizeof *kernel->new_ids);
    return at == end ? 0 : -KERNEL_BTF_TOO_NEW;
}

/* With all that it holds by value. CO-RE follows no pointer, and looks through the other kinds. */
static int copy_type(struct btf *part, struct kernel_btf *kernel, uint32_t id)
{
    const struct btf_type *type = kernel->types.items[id];
    int *new_id = &kernel->new_ids[id];

    if (!type || *new_id)
        return *new_id;

    const char *name = kernel->strings + type->name_off;
    if (btf_is_mod(type) || btf_is_typedef(type))
        return *new_id = copy_type(part, kernel, type->type);
    if (btf_is_int(type))
        return *new_id = btf__add_int(part, name, type->size, btf_int_encoding(type));
    if (btf_is_any_enum(type))
        return *new_id = btf__add_enum(part, name, type->size);
    if (btf_is_array(type))
        return *new_id = btf__add_array(part, copy_type(part, kernel, btf_array(type)->index_type),
                                        copy_type(part, kernel, btf_array(type)->type),
                                        btf_array(type)->nelems);
    if (!btf_is_composite(type))
        return *new_id = btf__add_ptr(part, 0);

    /* No other type may be added between a struct and its fields. */
    const struct btf_member *members = btf_members(type);
    for (int i = 0; i < btf_vlen(type); i++)
        copy_type(part, kernel, members[i].type);
    *new_id = (btf_is_union(type) ? btf__add_union : btf__add_struct)(part, name, type->size);
    for (int i = 0; *new_id > 0 && i < btf_vlen(type); i++) {
        if (btf__add_field(part, kernel->strings + members[i].name_off,
                           kernel->new_ids[members[i].type], btf_member_bit_offset(type, i),
                           btf_member_bitfield_size(type, i)) < 0)
            *new_id = -EINVAL;
    }
    return *new_id;
}

int kernel_types_extract(const struct btf *own, int fd, const struct intern *names, uint32_t *ids)
{
    struct kernel_btf kernel = {0};
    struct btf *part = btf__new_empty();
    struct intern structs = {0};
    int result = read_file(&kernel) ? index_types(&kernel) : -errno;
    uint32_t index, size = 0;

    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);
        const char *name = btf__name_by_offset(own, type->name_off);
        const char *flavor = strstr(name, "___"); /* CO-RE ignores such a suffix */

        if (btf_is_composite(type) && *name)
            intern_add(&structs, name, flavor ? (size_t)(flavor - name) : strlen(name));
    }
    for (uint32_t id = 1; result >= 0 && id < kernel.types.count; id++) {
        const struct btf_type *type = kernel.types.items[id];
        const char *name = kernel.strings + type->name_off;

        if (btf_is_composite(type) && intern_find(&structs, name, strlen(name), &index))
            result = copy_type(part, &kernel, id);
        else if ((btf_is_typedef(type) || btf_is_func(type)) && *name == 'b' &&
                 intern_find(names, name, strlen(name), &index))
            ids[index] = id;
    }

    const void *bytes = btf__raw_data(part, &size);
    if (result >= 0)
        result = write(fd, bytes, size) == size ? 0 : -errno;
    intern_clear(&structs);
    btf__free(part);
    free(kernel.types.items);
    free(kernel.new_ids);
    munmap(kernel.bytes, kernel.size);
    return result;
}
