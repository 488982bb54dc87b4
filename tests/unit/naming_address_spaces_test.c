/* The memory maps of processes, with this test as the process. */
#include "exporter/naming/address_spaces.h"
#include "unit.h"

#include <unistd.h>

#define PROCESSES_OF_A_BUILD 20000

TEST(a_process_is_read_however_many_came_before_it)
{
    struct address_spaces *spaces = address_spaces_new();
    struct user_stack stack = {.frames = {(uintptr_t)address_spaces_new}};
    const struct code_mapping *found = NULL;

    for (; stack.first_stack < PROCESSES_OF_A_BUILD; stack.first_stack++)
        address_spaces_get(spaces, 0, &stack);
    stack.first_stack = (uintptr_t)__builtin_frame_address(0);
    for (unsigned tries = 0; !found && tries < 3000; tries++, usleep(10000))
        found = code_mapping_at(address_spaces_get(spaces, getpid(), &stack), stack.frames[0]);
    assert_non_null(found);
    address_spaces_free(spaces);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_is_read_however_many_came_before_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
