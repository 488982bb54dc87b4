#pragma once

/* Interned. A call that is newer than the build's headers is "syscall_" and its number. */
const char *syscall_name(unsigned number);
