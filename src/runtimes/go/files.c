#include "runtimes/go/files.h"

#include <stdlib.h>

#define FILES_MAX 256

const struct go_file *go_files_add(struct go_files *files, const struct module *module,
                                   struct error *error)
{
    vec_each (known, &files->all) {
        if ((*known)->module != module)
            continue;
        if ((*known)->is_readable)
            return *known;
        error_set(error, STATUS_NO_RUNTIME, "its function table cannot be read");
        return NULL;
    }
    if (files->all.count == FILES_MAX) {
        error_set(error, STATUS_NO_RUNTIME, "the process has over %d plugins", FILES_MAX - 1);
        return NULL;
    }

    struct go_file *file = xcalloc(1, sizeof *file);

    /* The unwinder may have cached the new module's addresses as C code. */
    free(files->unwind_cache);
    files->unwind_cache = NULL;
    *vec_push(&files->all) = file;
    file->module = module;
    file->image.elf = module->elf;
    file->is_readable = go_moduledata_find(&file->image, &file->data, error) == 0;
    return file->is_readable ? file : NULL;
}

void go_files_close(struct go_files *files)
{
    vec_each (file, &files->all) {
        go_image_drop_relocations(&(*file)->image);
        free(*file);
    }
    free(files->all.items);
    intern_clear(&files->texts);
    free(files->unwind_cache);
}

const struct go_file *go_files_function_at(const struct go_files *files, uint64_t address,
                                           struct go_function *function)
{
    vec_each (each, &files->all) {
        const struct go_file *file = *each;

        if (file->is_readable &&
            go_pclntab_function_at(&file->data, address - file->module->bias, function))
            return file;
    }
    return NULL;
}

uint64_t go_files_entry_of(const struct go_files *files, uint64_t address)
{
    struct go_function function;
    const struct go_file *file = go_files_function_at(files, address, &function);

    return file ? function.entry + file->module->bias : 0;
}
