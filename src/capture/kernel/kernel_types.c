#include "capture/kernel/kernel_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/kernel/host.h"

/* From Linux 6.16 the file can be mapped. Reading it takes a system call for each page. */
static struct btf *read_kernel_btf(void)
{
    int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    close(fd);
    if (bytes == MAP_FAILED)
        return btf__parse_raw(KERNEL_BTF);

    struct btf *btf = btf__new(bytes, size);
    munmap(bytes, size);
    return btf;
}

/* The word in which a type names its member or element number `index`; NULL past the last. A
 * pointer has none, since CO-RE does not follow it. */
static __u32 *reference(const struct btf *btf, uint32_t id, int index)
{
    struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

    if (btf_is_composite(type))
        return index < btf_vlen(type) ? &btf_members(type)[index].type : NULL;
    if (btf_is_array(type) && index < 2)
        return index ? &btf_array(type)->index_type : &btf_array(type)->type;
    return (btf_is_mod(type) || btf_is_typedef(type)) && !index ? &type->type : NULL;
}

/* With all that it holds by value. Returns its id in `part`, which `new_ids` keeps. */
static uint32_t copy_type(struct btf *part, const struct btf *kernel, uint32_t id,
                          uint32_t *new_ids)
{
    const struct btf_type *type = btf__type_by_id(kernel, id);

    if (!id || new_ids[id])
        return new_ids[id];
    new_ids[id] = btf_is_ptr(type) ? btf__add_ptr(part, 0) : btf__add_type(part, kernel, type);
    for (int i = 0; (int)new_ids[id] > 0 && reference(kernel, id, i); i++) {
        /* First, since a copy may move the types in `part`. */
        uint32_t inner = copy_type(part, kernel, *reference(kernel, id, i), new_ids);

        *reference(part, new_ids[id], i) = inner;
    }
    return new_ids[id];
}

int kernel_types_extract(const struct btf *own, int fd, const struct intern *names, uint32_t *ids)
{
    struct btf *kernel = read_kernel_btf();
    if (!kernel)
        return -errno;

    AUTO_FREE uint32_t *new_ids = xcalloc(btf__type_cnt(kernel), sizeof *new_ids);
    struct btf *part = btf__new_empty();
    struct intern structs = {0};
    uint32_t index, size;

    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);
        const char *name = btf__name_by_offset(own, type->name_off);

        if (btf_is_composite(type) && *name)
            intern_add(&structs, name, strlen(name));
    }
    for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++) {
        const struct btf_type *type = btf__type_by_id(kernel, id);
        const char *name = btf__name_by_offset(kernel, type->name_off);

        if (btf_is_composite(type) && intern_find(&structs, name, strlen(name), &index))
            copy_type(part, kernel, id, new_ids);
        else if ((btf_is_typedef(type) || btf_is_func(type)) && *name == 'b' &&
                 intern_find(names, name, strlen(name), &index))
            ids[index] = id;
    }

    const void *bytes = btf__raw_data(part, &size);
    int result = bytes && write(fd, bytes, size) == size ? 0 : -errno;
    intern_clear(&structs);
    btf__free(part);
    btf__free(kernel);
    return result;
}
