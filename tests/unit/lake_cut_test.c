#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lake/cut.h"

/* A piece for each character: ten rows, which end a commit at '|' and are heavy at 'B'. */
static struct log_piece piece_of(const void *context, size_t index) {
    char kind = ((const char *)context)[index];
    return (struct log_piece){10, kind == 'B' ? 1500 : 10, 10 * (index + 1), kind != '.'};
}

/* The groups' lengths in pieces, a digit for each. */
static void assert_cuts(const char *text, uint64_t target, bool stop, const char *expected) {
    struct cut_rules rules = {80, 1000, 2, target, stop};
    struct cut_pieces pieces = {piece_of, text, strlen(text)};
    char lengths[32] = "";
    for (size_t first = 0, count; (count = cut_row_group(&rules, pieces, first, 10 * first));) {
        lengths[strlen(lengths)] = (char)('0' + count);
        first += count;
        rules.stop_at_commit = false;
    }
    assert_string_equal(lengths, expected);
}

static void only_full_groups_are_cut_unasked(void **state) {
    (void)state;
    assert_cuts("|||||||", 0, false, "");
    assert_cuts("|||||||||||||||||", 0, false, "88");
    assert_cuts("................|", 0, false, "88");
    assert_cuts("||B|", 0, false, "21");
}

static void a_nearby_end_of_a_commit_is_preferred(void **state) {
    (void)state;
    assert_cuts(".....|.....|.....|", 0, false, "66");
    assert_cuts(".|.........|", 0, false, "8");
    assert_cuts(".|.........|", 0, true, "28");
}

static void the_rest_before_a_target_is_shared_and_ends_there(void **state) {
    (void)state;
    assert_cuts("||||", 10, false, "1");
    assert_cuts(".......|||", 80, false, "422");
    assert_cuts(".......................|", 240, false, "88422");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_full_groups_are_cut_unasked),
        cmocka_unit_test(a_nearby_end_of_a_commit_is_preferred),
        cmocka_unit_test(the_rest_before_a_target_is_shared_and_ends_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
