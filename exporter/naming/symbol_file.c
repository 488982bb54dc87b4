#include "exporter/naming/symbol_file.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Debian's largest is 8 MiB. A vmlinux is not read whole, so it has no limit. */
#define MAX_MAP_BYTES (128 << 20)

static char elf_symbol_type(Elf *elf, const GElf_Sym *symbol)
{
    GElf_Shdr section;

    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_ALLOC))
        return 'a';
    if (section.sh_flags & SHF_EXECINSTR)
        return 't';
    return section.sh_flags & SHF_WRITE ? 'd' : 'r';
}

static void read_elf(int fd, struct symbols *symbols)
{
    Elf *elf = elf_version(EV_CURRENT) == EV_NONE ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;

        Elf_Data *data = elf_getdata(section, NULL);

        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

            if (name)
                symbols_add(symbols, symbol.st_value, elf_symbol_type(elf, &symbol), name, NULL);
        }
    }
    elf_end(elf);
    symbols_sort(symbols);
}

int symbol_file_read(const char *path, struct symbols *symbols)
{
    /* Opening a FIFO must not hang. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char magic[SELFMAG];
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -ESPIPE;
    if (pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0) {
        read_elf(fd, symbols);
        return 0;
    }
    if (status.st_size > MAX_MAP_BYTES)
        return -EFBIG;

    AUTO_FCLOSE FILE *file = fdopen(fd, "r");

    if (!file)
        return -errno;
    fd = -1;
    symbols_read(file, symbols, NULL);
    return ferror(file) ? -EIO : 0;
}

/* Why the file is not the running kernel's, or NULL. `slide` is KASLR's offset. */
static const char *mismatch(const struct symbols *image, const struct symbols *file,
                            const struct kernel_view *kernel, uint64_t slide)
{
    size_t functions = 0, placed = 0, named = 0;

    vec_for_each(symbol, &image->list) {
        const struct symbol *twin = symbols_at(file, symbol->address - slide, SYMBOL_FUNCTION);

        if (symbol->kind != SYMBOL_FUNCTION)
            continue;
        functions++;
        if (twin && twin->address == symbol->address - slide) {
            placed++;
            named += strcmp(symbol_name(file, twin), symbol_name(image, symbol)) == 0;
        }
    }
    /* Tools differ over a few labels, and over which of a function's aliases comes first. */
    if (placed < functions - functions / 500 || named < functions - functions / 10)
        return "its functions are not where the running kernel has them";

    struct field comm = type_field(kernel->btf, type_find(kernel->btf, "task_struct"), "comm");
    char name[sizeof("swapper") - 1];

    if (!kernel_bytes(kernel, symbols_find(file, "init_task") + slide + comm.offset, name,
                      sizeof(name)) ||
        memcmp(name, "swapper", sizeof(name)) != 0)
        return "its data is not where the running kernel has it";
    return NULL;
}

static void add_data(struct symbols *image, const struct symbols *file, uint64_t slide)
{
    uint64_t start = symbols_mark(file, "_stext");

    vec_for_each(symbol, &file->list) {
        if (symbol->address < start)
            continue;
        if (symbol->kind == SYMBOL_DATA)
            symbols_add(image, symbol->address + slide, 'd', symbol_name(file, symbol), NULL);
        else if (symbol > file->list.at && symbol[-1].kind == SYMBOL_DATA)
            symbols_add(image, symbol->address + slide, 'r', "end", NULL);
    }
    symbols_sort(image);
}

static int merge(struct symbols *image, const struct kernel_view *kernel, const char *path,
                 bool given)
{
    CLEANUP(symbols_free) struct symbols file = {0};
    int error = symbol_file_read(path, &file);

    if (error && given)
        return fail(error, "cannot read kernel symbols from %s: %s", path,
                    error == -ESPIPE ? "not a regular file" : strerror(-error));
    /* Debian's /boot/System.map is a stub that points to a debug package. */
    if (!symbols_mark(&file, "_stext") || !symbols_find(&file, "init_task"))
        return !given ? -ENOENT
                      : fail(-EINVAL,
                             "%s has no kernel symbols: give a System.map, or a vmlinux that is "
                             "neither compressed nor stripped",
                             path);
    if (!symbols_mark(image, "_stext")) {
        log_warn("ignoring %s: it cannot be placed while /proc/kallsyms hides addresses", path);
        return 0;
    }

    uint64_t slide = symbols_mark(image, "_stext") - symbols_mark(&file, "_stext");
    const char *reason = mismatch(image, &file, kernel, slide);

    if (reason) {
        log_printf(given ? LOG_LEVEL_ERROR : LOG_LEVEL_WARN,
                   "refusing %s, which is for another kernel: %s. Set --path.kernel-symbols to "
                   "the System.map or vmlinux of this very build",
                   path, reason);
        return -EINVAL;
    }
    if (!symbols_find(image, "init_task")) {
        add_data(image, &file, slide);
        log_info("global locks are named from %s", path);
    }
    return 0;
}

int symbol_file_merge(struct symbols *image, const struct kernel_view *kernel, const char *path)
{
    static const struct {
        const char *before, *after; /* the kernel's release */
    } places[] = {
        {"/boot/System.map-", ""},
        {"/lib/modules/", "/System.map"},
        {"/lib/modules/", "/build/System.map"},
        {"/usr/lib/debug/boot/System.map-", ""},
        {"/boot/vmlinux-", ""},
        {"/usr/lib/debug/boot/vmlinux-", ""},
        {"/usr/lib/debug/lib/modules/", "/vmlinux"},
        {"/lib/modules/", "/build/vmlinux"},
    };
    struct utsname system;

    if (path)
        return merge(image, kernel, path, true);
    if (!symbols_mark(image, "_stext") || symbols_find(image, "init_task") || uname(&system) != 0)
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO_FREE char *usual =
            xasprintf("%s%s%s%s", kernel->root, places[i].before, system.release, places[i].after);

        if (merge(image, kernel, usual, false) == 0)
            break;
    }
    return 0;
}
