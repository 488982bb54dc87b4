pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
get_property(layers GLOBAL PROPERTY KLOCK_LAYERS)

# Each unit/*_test.c is one program. It runs in unit/, next to its fixtures.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} ${layers} PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/unit)
endforeach()

foreach(folder workloads bench fuzz)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    endif()
endforeach()

# Its test builds it. This target only tells clang-tidy how.
add_library(programs OBJECT EXCLUDE_FROM_ALL programs/rivals.c)
