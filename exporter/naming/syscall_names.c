#include "exporter/naming/syscall_names.h"

#include "base/text.h"

#include <sys/syscall.h>

static const char *const names[] = {
#include <exporter/naming/syscall_names.inc>
};

const char *syscall_name(unsigned number)
{
    if (number < ARRAY_SIZE(names) && names[number])
        return names[number];

    AUTO_FREE char *name = xasprintf("syscall_%u", number);

    return text_intern(name);
}
