# Each NAME_fuzz.c is one libFuzzer target, and seeds/NAME/ holds its first inputs. An optional
# NAME.dict lists words for it to try. What a run finds stays in the build folder.
set(KLOCK_FUZZ_SECONDS 2 CACHE STRING "How long each fuzz target runs")
option(KLOCK_FUZZ "Link the fuzz targets; needs clang and -fsanitize=fuzzer-no-link" OFF)

file(GLOB sources CONFIGURE_DEPENDS *_fuzz.c)
if(NOT KLOCK_FUZZ)
    # Compiled all the same, for the warnings and for clang-tidy.
    add_library(fuzz_targets OBJECT ${sources})
    target_link_libraries(fuzz_targets ${layers})
    return()
endif()

foreach(source ${sources})
    get_filename_component(target ${source} NAME_WE)
    string(REGEX REPLACE "_fuzz$" "" name ${target})
    set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
    set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
    file(GLOB dictionary CONFIGURE_DEPENDS ${name}.dict)
    list(TRANSFORM dictionary PREPEND -dict=)
    file(MAKE_DIRECTORY ${corpus})

    add_executable(${target} ${source})
    target_link_libraries(${target} ${layers})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    # -close_fd_mask hides the target's own error messages, and keeps the sanitizers' reports.
    add_test(NAME ${target}
             COMMAND ${target} -seed=1 -max_total_time=${KLOCK_FUZZ_SECONDS} -timeout=10
                     -close_fd_mask=3 -verbosity=0 -print_final_stats=1
                     -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${name}- ${dictionary}
                     ${corpus} ${seeds})
    set_tests_properties(${target} PROPERTIES LABELS fuzz)
endforeach()
