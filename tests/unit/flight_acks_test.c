#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocols/flight/put_acks.h"
#include "support/queries.h"

static uint64_t draw(uint64_t *seed, uint64_t below) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (*seed >> 33) % below;
}

static void assert_same(struct ack actual, struct ack expected) {
    struct buffer a = {0}, b = {0};
    put_ack_write(&a, actual);
    put_ack_write(&b, expected);
    assert_string_equal(buffer_string(&a), buffer_string(&b));
    buffer_free(&a);
    buffer_free(&b);
}

static void they_come_out_as_they_went_in(void **state) {
    (void)state;
    static struct ack sent[PUT_MAX_ACK_RUNS];
    for (uint64_t seed = 1, round = 0; round < 20; round++) {
        struct put_acks acks = {0};
        struct ack ack = {0};
        uint64_t stride = 1;
        for (size_t added = 0, taken = 0; taken < COUNT_OF(sent);) {
            if (added == COUNT_OF(sent) || (taken < added && draw(&seed, 20) < round)) {
                assert_same(put_acks_take(&acks), sent[taken++]);
            } else {
                stride = draw(&seed, 8) ? stride : draw(&seed, 3);
                ack.rows += stride;
                ack.dead_letters += draw(&seed, 30) == 0;
                ack.has_dead_letters ^= draw(&seed, 30) == 0;
                ack.kind = draw(&seed, 10) ? ack.kind : (enum ack_kind)draw(&seed, 4);
                ack.sequence = draw(&seed, 10) ? ack.sequence + 1 : (int64_t)draw(&seed, 9);
                assert_succeeds(put_acks_add(&acks, sent[added++] = ack, &err));
            }
            assert_int_equal(put_acks_are_empty(&acks), taken == added);
        }
        put_acks_free(&acks);
    }
}

static void even_ones_take_no_room_and_uneven_ones_only_so_much(void **state) {
    (void)state;
    struct put_acks acks = {0};
    struct ack ack = {.kind = ACK_STORED};
    for (int i = 0; i < 100000; i++, ack.rows += 7, ack.sequence++)
        assert_succeeds(put_acks_add(&acks, ack, &err));
    assert_in_range(acks.runs.size, 1, 64);
    assert_same(put_acks_take(&acks), (struct ack){.kind = ACK_STORED});
    put_acks_collapse(&acks);
    assert_same(put_acks_take(&acks), (struct ack){699993, 0, 99999, ACK_STORED});
    assert_true(put_acks_are_empty(&acks));

    for (uint64_t i = 0; i < 100000; i++) {
        ack = (struct ack){ack.rows + 1 + i % 5};
        assert_succeeds(put_acks_add(&acks, ack, &err));
    }
    assert_in_range(acks.runs.size, 1, PUT_MAX_ACK_RUNS * 64);
    uint64_t rows = 0;
    while (!put_acks_are_empty(&acks)) {
        uint64_t next = put_acks_take(&acks).rows;
        assert_true(next > rows);
        rows = next;
    }
    assert_int_equal(rows, ack.rows);
    put_acks_free(&acks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_come_out_as_they_went_in),
        cmocka_unit_test(even_ones_take_no_room_and_uneven_ones_only_so_much),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
