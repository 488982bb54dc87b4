pkg_check_modules(NAMING_LIBS REQUIRED IMPORTED_TARGET GLOBAL libbpf libelf libdw)
klock_layer(naming klock_base PkgConfig::NAMING_LIBS)

# The names of the system calls, from the target's own headers.
execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -x c /dev/null
                OUTPUT_VARIABLE macros)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" calls "${macros}")
list(TRANSFORM calls REPLACE "#define SYS_(.*)" "[SYS_\\1] = \"\\1\",")
list(SORT calls)
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT syscall_names.inc CONTENT "${calls}\n")
