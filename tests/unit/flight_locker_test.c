#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "protocols/flight/sql/locker.h"

enum {
    ANN = 1,
    BOB = 2,
    LIMIT = 100,
};
#define LIFE MICROS_PER_DAY

struct thing {
    struct locker_item item;
    bool is_gone;
};

static void destroy(struct locker_item *item) {
    struct thing *thing = CONTAINER_OF(item, struct thing, item);
    assert_false(thing->is_gone);
    thing->is_gone = true;
}

static void add(struct locker *locker, struct thing *thing, int64_t user, size_t size) {
    struct error err;
    *thing = (struct thing){{destroy, user, 1}};
    assert_int_equal(locker_add(locker, &thing->item, size, &err), STATUS_OK);
    locker_release(&thing->item);
}

static bool finds(struct locker *locker, int64_t user, struct bytes handle) {
    struct locker_item *item = locker_find(locker, user, handle);
    bool found = item;
    locker_release(item);
    return found;
}

static void only_its_user_finds_an_item_and_only_by_its_whole_handle(void **state) {
    (void)state;
    struct locker *locker = locker_create(LIMIT, LIFE);
    struct thing thing;
    add(locker, &thing, ANN, 1);
    assert_true(finds(locker, ANN, locker_handle(&thing.item)));
    assert_false(finds(locker, BOB, locker_handle(&thing.item)));
    for (size_t size = 0; size < LOCKER_HANDLE_SIZE; size++)
        assert_false(finds(locker, ANN, bytes_of(thing.item.handle, size)));
    locker_destroy(locker);
    assert_true(thing.is_gone);
}

static void the_greediest_user_loses_what_was_used_longest_ago(void **state) {
    (void)state;
    struct locker *locker = locker_create(LIMIT, LIFE);
    struct thing modest, first, second, third, huge;
    add(locker, &modest, BOB, 10);
    add(locker, &first, ANN, 40);
    add(locker, &second, ANN, 40);
    assert_true(finds(locker, ANN, locker_handle(&first.item)));
    add(locker, &third, ANN, 40);
    assert_true(second.is_gone && !first.is_gone && !modest.is_gone);

    locker_resize(locker, &modest.item, 30);
    assert_true(first.is_gone && !third.is_gone && !modest.is_gone);
    add(locker, &huge, ANN, LIMIT + 1);
    assert_true(third.is_gone && !modest.is_gone && !huge.is_gone);
    add(locker, &first, BOB, 2 * LIMIT); /* so the limit is passed by one item at most */
    assert_true(huge.is_gone && modest.is_gone && !first.is_gone);
    locker_destroy(locker);
}

static size_t grow_anns(struct locker_item *item) {
    return item->user == ANN ? 60 : 0;
}

static void what_grows_while_it_is_kept_counts(void **state) {
    (void)state;
    struct locker *locker = locker_create(LIMIT, LIFE);
    struct thing modest, first, second;
    add(locker, &modest, BOB, 10);
    add(locker, &first, ANN, 1);
    add(locker, &second, ANN, 1);
    locker_remeasure(locker, grow_anns);
    assert_true(first.is_gone && !second.is_gone && !modest.is_gone);
    locker_destroy(locker);
}

static void what_is_claimed_neither_expires_nor_counts(void **state) {
    (void)state;
    struct locker *locker = locker_create(LIMIT, LIFE);
    struct thing claimed, other;
    add(locker, &claimed, ANN, LIMIT);
    assert_true(locker_claim(locker, &claimed.item));
    assert_false(locker_claim(locker, &claimed.item));
    add(locker, &other, ANN, LIMIT);
    assert_int_equal(locker_expire(locker, clock_steady()), 2);
    assert_int_equal(locker_expire(locker, clock_steady() + LIFE), 1);
    assert_true(other.is_gone && finds(locker, ANN, locker_handle(&claimed.item)));
    locker_remove(locker, &claimed.item);
    assert_true(claimed.is_gone);
    locker_destroy(locker);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_its_user_finds_an_item_and_only_by_its_whole_handle),
        cmocka_unit_test(the_greediest_user_loses_what_was_used_longest_ago),
        cmocka_unit_test(what_grows_while_it_is_kept_counts),
        cmocka_unit_test(what_is_claimed_neither_expires_nor_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
