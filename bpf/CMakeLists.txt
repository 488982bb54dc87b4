find_program(BPF_CLANG clang REQUIRED)
find_program(BPF_STRIP NAMES llvm-strip REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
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

# bpf_skeleton(NAME [FLAG...]): the header bpf/NAME.skel.h, which embeds the object.
function(bpf_skeleton name)
    set(source klock.bpf.c)
    add_custom_command(OUTPUT ${name}.skel.h BYPRODUCTS ${name}.o DEPENDS ${source} ${headers}
        COMMAND ${BPF_CLANG} ${flags} ${ARGN} -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.o
        COMMAND ${BPF_STRIP} -g ${name}.o
        COMMAND ${BPFTOOL} gen skeleton ${name}.o > ${name}.skel.h)
    add_custom_target(${name}_skeleton DEPENDS ${name}.skel.h)
    add_dependencies(klock_bpf ${name}_skeleton)
endfunction()

add_library(klock_bpf INTERFACE)
target_link_libraries(klock_bpf INTERFACE PkgConfig::LIBBPF)

bpf_skeleton(klock_plain -DWITH_TASK_KFUNCS=0)
bpf_skeleton(klock_task -DWITH_TASK_KFUNCS=1)
bpf_skeleton(klock_slab -DWITH_TASK_KFUNCS=1 -DWITH_SLAB_KFUNC=1)
