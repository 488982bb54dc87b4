# Also a project of its own, so that the tests can build it without sanitizers and for other
# architectures. It needs only libc. Every .c file here is part of it.
cmake_minimum_required(VERSION 3.18)
project(klock_workload C)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(klock_workload ${sources})
target_compile_definitions(klock_workload PRIVATE _GNU_SOURCE)
target_compile_options(klock_workload PRIVATE -Wall -Wextra)
target_link_libraries(klock_workload PRIVATE pthread)

# For LD_PRELOAD. It is built with the workloads, and lies beside them.
add_library(klock_preload MODULE preload/bpf_calls.c)
target_compile_definitions(klock_preload PRIVATE _GNU_SOURCE)
target_compile_options(klock_preload PRIVATE -Wall -Wextra)
target_link_libraries(klock_preload PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(klock_workload klock_preload)
