# bpf_tool(VARIABLE PROGRAM PACKAGE): finds a program, and makes sure that it runs.
function(bpf_tool variable program package)
    find_program(${variable} ${program})
    execute_process(COMMAND ${${variable}} --version RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(failed)
        unset(${variable} CACHE)
        message(FATAL_ERROR "The BPF programs need a working ${program}. Install the package "
                            "${package}, or give its path with -D${variable}=PATH.")
    endif()
endfunction()

bpf_tool(BPF_CLANG clang clang)
bpf_tool(BPF_STRIP llvm-strip llvm)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)

# The BPF target has no system headers of its own, so it borrows the C compiler's.
set(flags -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -I${PROJECT_SOURCE_DIR}
          -fdebug-prefix-map=${PROJECT_SOURCE_DIR}/= ${LIBBPF_CFLAGS})
foreach(folder ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
    list(APPEND flags -idirafter${folder})
endforeach()
if(KLOCK_WERROR)
    list(APPEND flags -Werror)
endif()
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)

# bpf_object(NAME [FLAG...]): bpf/NAME.inc, the object's bytes as a C string. This takes no bpftool,
# which on Ubuntu works only with the running kernel's own package.
function(bpf_object name)
    set(source klock.bpf.c)
    add_custom_command(OUTPUT ${name}.inc BYPRODUCTS ${name}.o ${name}.hex
        DEPENDS ${source} ${headers} VERBATIM
        COMMAND ${BPF_CLANG} ${flags} ${ARGN} -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.o
        COMMAND ${BPF_STRIP} -g ${name}.o
        COMMAND od -An -v -tx1 ${name}.o > ${name}.hex
        COMMAND sed -e [[s/ /\\x/g]] -e [[s/.*/"&"/]] ${name}.hex > ${name}.inc)
    add_custom_target(${name}_object DEPENDS ${name}.inc)
    add_dependencies(klock_bpf ${name}_object)
endfunction()

add_library(klock_bpf INTERFACE)
target_link_libraries(klock_bpf INTERFACE PkgConfig::LIBBPF)

bpf_object(klock_plain -DWITH_TASK_KFUNCS=0)
bpf_object(klock_task -DWITH_TASK_KFUNCS=1)
bpf_object(klock_slab -DWITH_TASK_KFUNCS=1 -DWITH_SLAB_KFUNC=1)
