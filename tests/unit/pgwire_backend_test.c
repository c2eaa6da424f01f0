/* The protocol's state machine, against a scripted session whose commits end when a test says. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "protocols/pgwire/message.h"
#include "protocols/pgwire/registry.h"
#include "support/backend_host.h"
#include "support/scripted_session.h"

enum {
    MAX_MESSAGE_SIZE = 100
};

static const struct error DISK_FULL = {STATUS_DISK_FULL, "the disk is full"};
static struct backend_host host;
static struct buffer request, summary;

static int sign_in(void **state) {
    (void)state;
    backend_host_start(&host, MAX_MESSAGE_SIZE);
    backend_host_sign_in(&host);
    scripted.committed_rows = 0;
    return 0;
}

static int sign_out(void **state) {
    (void)state;
    backend_host_stop(&host);
    buffer_free(&request);
    buffer_free(&summary);
    return 0;
}

/* Adds a message to `request`. Each letter of `layout` is an argument: s is a string with its
 * terminator, r one without, and 1, 2 and 4 are integers. */
static void add(char type, const char *layout, ...) {
    va_list arguments;
    va_start(arguments, layout);
    size_t start = message_begin(&request, (enum server_message)type);
    for (; *layout; layout++) {
        if (*layout == 's')
            message_add_string(&request, va_arg(arguments, const char *));
        else if (*layout == 'r')
            buffer_add_string(&request, va_arg(arguments, const char *));
        else
            buffer_add_be(&request, (uint32_t)va_arg(arguments, int), (size_t)(*layout - '0'));
    }
    message_end(&request, start);
    va_end(arguments);
}

static void add_bound(const char *portal, const char *sql) {
    add('P', "ss2", "", sql, 0);
    add('B', "ss222", portal, "", 0, 0, 0);
}

static void add_executed(const char *sql) {
    add_bound("", sql);
    add('E', "s4", "", 0);
}

/* The output since the last call: each message's type, with an error's SQLSTATE, a tag, or the
 * transaction's state. */
static const char *heard(void) {
    summary.size = 0;
    for (struct reader r = reader_of(buffer_bytes(&host.output)); r.left > 0;) {
        char type = (char)read_be(&r, 1);
        struct reader body = reader_of(read_bytes(&r, read_be(&r, 4) - 4));
        assert_false(r.failed);
        buffer_printf(&summary, "%s%c", summary.size ? " " : "", type);
        if (type == 'C')
            buffer_printf(&summary, "(%s)", read_string(&body));
        if (type == 'Z')
            buffer_add_bytes(&summary, read_bytes(&body, 1));
        for (const char *field; type == 'E' && *(field = read_string(&body));)
            buffer_add_string(&summary, *field == 'C' ? field + 1 : "");
    }
    host.output.size = 0;
    return buffer_string(&summary);
}

static enum backend_need send_request(void) {
    enum backend_need need = backend_host_feed(&host, buffer_bytes(&request));
    request.size = 0;
    return need;
}

static void send_committing(struct bytes input) {
    while (backend_host_feed(&host, input) == BACKEND_SETTLEMENT) {
        scripted_commit(NULL);
        input = (struct bytes){0};
    }
}

static const char *exchange(void) {
    send_committing(buffer_bytes(&request));
    request.size = 0;
    return heard();
}

static void a_write_is_not_acknowledged_before_its_commit(void **state) {
    (void)state;
    add('Q', "s", "insert; insert");
    assert_int_equal(send_request(), BACKEND_SETTLEMENT);
    assert_string_equal(heard(), "");
    scripted_commit(NULL);
    assert_string_equal(exchange(), "C(INSERT 0 1) C(INSERT 0 1) ZI");

    add_executed("insert");
    assert_string_equal(exchange(), "");
    add('S', "");
    assert_int_equal(send_request(), BACKEND_SETTLEMENT);
    assert_string_equal(heard(), "");
    scripted_commit(NULL);
    assert_string_equal(exchange(), "1 2 C(INSERT 0 1) ZI");
}

static void a_failed_commit_takes_the_place_of_the_tag(void **state) {
    (void)state;
    add('Q', "s", "insert");
    add_executed("insert");
    add('S', "");
    for (int i = 0; i < 2; i++) {
        assert_int_equal(send_request(), BACKEND_SETTLEMENT);
        scripted_commit(&DISK_FULL);
    }
    assert_string_equal(exchange(), "E53100 ZI 1 2 E53100 ZI");
}

static void a_stop_acknowledges_the_commit_under_way(void **state) {
    (void)state;
    add('Q', "s", "insert");
    add('Q', "s", "insert");
    assert_int_equal(send_request(), BACKEND_SETTLEMENT);
    backend_end(host.backend, ENDING_STOP);
    scripted_commit(NULL);
    assert_int_equal(send_request(), BACKEND_CLOSE);
    assert_string_equal(heard(), "C(INSERT 0 1) ZI E57P01");
    assert_int_equal(scripted.committed_rows, 1);
}

static void a_stop_withholds_the_tag_of_an_uncommitted_write(void **state) {
    (void)state;
    add_executed("insert");
    assert_string_equal(exchange(), "");
    backend_end(host.backend, ENDING_STOP);
    assert_string_equal(exchange(), "E57P01");
}

static void a_long_result_leaves_in_pieces(void **state) {
    (void)state;
    add('Q', "s", "many");
    assert_non_null(strstr(exchange(), "D C(SELECT 40000) ZI"));
    assert_in_range(host.largest_output, BACKEND_HIGH_WATER, BACKEND_HIGH_WATER + 100);
}

static void each_kind_of_work_asks_for_its_lane(void **state) {
    const struct {
        const char *sql;
        enum backend_need need;
    } CASES[] = {
        {"copy t(a, b) from stdin;", BACKEND_INGEST_LANE},
        {"COPY (SELECT * FROM stdin) TO STDOUT", BACKEND_QUERY_LANE},
        {"takes", BACKEND_INPUT},
        {"three", BACKEND_QUERY_LANE},
        {"insert slowly", BACKEND_QUERY_LANE},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        sign_out(state);
        sign_in(state);
        backend_host_lane = LANE_LOOP;
        add('Q', "s", CASES[i].sql);
        struct bytes input = buffer_bytes(&request);
        assert_int_equal(backend_step(host.backend, LANE_LOOP, &input), CASES[i].need);
    }
}

static void what_a_loop_declines_runs_once_on_a_worker(void **state) {
    (void)state;
    add('Q', "s", "insert; insert slowly; takes");
    add_bound("", "insert slowly");
    add('D', "1s", 'P', "");
    add('E', "s4", "", 0);
    add('S', "");
    assert_string_equal(exchange(),
                        "C(INSERT 0 1) C(INSERT 0 1) T D C(SELECT 1) ZI 1 2 n C(INSERT 0 1) ZI");
    assert_int_equal(scripted.committed_rows, 3);
}

static void statements_and_portals_are_limited_in_number(void **state) {
    (void)state;
    char name[16];
    add('P', "ss2", "", "three", 0);
    for (int i = 0; i <= PG_MAX_PORTALS; i++) {
        snprintf(name, sizeof name, "%d", i);
        add('B', "ss222", name, "", 0, 0, 0);
    }
    add('S', "");
    assert_string_equal(exchange() + 2 * PG_MAX_PORTALS, "2 E54000 ZI");

    add('C', "1s", 'S', "");
    for (int i = 0; i <= PG_MAX_STATEMENTS; i++) {
        snprintf(name, sizeof name, "%d", i);
        add('P', "ss2", name, "three", 0);
    }
    add('S', "");
    assert_string_equal(exchange() + 2 * PG_MAX_STATEMENTS, "1 E54000 ZI");
    add_executed("discard");
    add('P', "ss2", "0", "three", 0);
    add('S', "");
    assert_string_equal(exchange(), "1 2 C(DISCARD ALL) 1 ZI");
}

static const char *add_conversation(void) {
    add('Q', "s", " ; -- nothing");
    add('Q', "s", "three; fail; insert");
    /* A suspended portal outlives Sync inside a transaction, and no longer. */
    add('Q', "s", "begin");
    add_bound("p", "three");
    add('D', "1s", 'P', "p");
    add('E', "s4", "p", 2);
    add('S', "");
    add('E', "s4", "p", 2);
    add('E', "s4", "p", 2);
    add('Q', "s", "commit");
    add('E', "s4", "p", 0);
    add_executed("insert");
    add('S', "");
    /* A named statement, described. */
    add('P', "ss2", "s", "takes", 0);
    add('D', "1s", 'S', "s");
    add('B', "ss224r2", "", "s", 0, 1, 2, "42", 0);
    add('D', "1s", 'P', "");
    add('H', "");
    add('E', "s4", "", 0);
    add('Q', "s", "deallocate; deallocate");
    /* COPY, with a Sync that must be ignored, and then with data that outlasts an error. */
    add_executed("load");
    add('S', "");
    add('d', "r", "1\n2");
    add('d', "r", "3\n");
    add('c', "");
    add('S', "");
    add('Q', "s", "load");
    add('d', "r", "4\nfive\n");
    add('d', "r", "6\n");
    add('c', "");
    add('Q', "s", "load");
    add('f', "s", "never mind");
    add('Q', "s", "dump; dump binary");
    add('Q', "rrs", "three                                             ",
        "                                                  ", "");
    add('X', "");
    return "I ZI T D D D C(SELECT 3) E42P01 ZI "
           "C(BEGIN) ZT 1 2 T D D s ZT D C(SELECT 1) C(SELECT 0) C(COMMIT) ZI E34000 ZI "
           "1 t T 2 T D C(SELECT 1) C(DEALLOCATE) E26000 ZI "
           "1 2 G C(COPY 2) ZI G E22P02 ZI G E57014 ZI "
           "H d d d d c C(COPY 3) H d d d d c C(COPY 3) ZI E54000 ZI";
}

static void input_may_be_split_at_any_byte(void **state) {
    const char *expected = add_conversation();
    struct buffer conversation = buffer_move(&request);
    for (size_t split = 0; split <= conversation.size; split++) {
        send_committing(bytes_of(conversation.data, split));
        send_committing(bytes_of(conversation.data + split, conversation.size - split));
        assert_string_equal(heard(), expected);
        assert_int_equal(scripted.committed_rows, 2);
        sign_out(state);
        sign_in(state);
    }
    for (size_t i = 0; i < conversation.size; i++)
        send_committing(bytes_of(conversation.data + i, 1));
    assert_string_equal(heard(), expected);
    buffer_free(&conversation);
}

static void a_client_may_leave_at_any_byte(void **state) {
    add_executed("insert");
    add('Q', "s", "load");
    add('d', "r", "1\n2\n");
    add('c', "");
    struct buffer conversation = buffer_move(&request);
    for (size_t size = 0; size <= conversation.size; size++) {
        send_committing(bytes_of(conversation.data, size));
        assert_int_equal(scripted.committed_rows, size < conversation.size ? 0 : 3);
        sign_out(state);
        sign_in(state);
    }
    buffer_free(&conversation);
}

static void a_truncated_body_is_an_error_that_leaves_the_session_usable(void **state) {
    (void)state;
    add('P', "ss24", "", "takes", 1, 20);
    add('B', "ss2224r22", "", "", 1, 0, 1, 2, "42", 1, 1);
    add('D', "1s", 'P', "");
    add('E', "s4", "", 0);
    add('C', "1s", 'S', "s");
    struct buffer messages = buffer_move(&request);
    for (struct reader r = reader_of(buffer_bytes(&messages)); r.left > 0;) {
        enum server_message type = (enum server_message)read_be(&r, 1);
        struct bytes body = read_bytes(&r, read_be(&r, 4) - 4);
        for (size_t size = 0; size < body.size; size++) {
            size_t start = message_begin(&request, type);
            buffer_add(&request, body.data, size);
            message_end(&request, start);
            add('S', "");
            assert_string_equal(exchange(), "E08P01 ZI");
        }
    }
    buffer_free(&messages);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, sign_in, sign_out)
    const struct CMUnitTest tests[] = {
        TEST(a_write_is_not_acknowledged_before_its_commit),
        TEST(a_failed_commit_takes_the_place_of_the_tag),
        TEST(a_stop_acknowledges_the_commit_under_way),
        TEST(a_stop_withholds_the_tag_of_an_uncommitted_write),
        TEST(a_long_result_leaves_in_pieces),
        TEST(each_kind_of_work_asks_for_its_lane),
        TEST(what_a_loop_declines_runs_once_on_a_worker),
        TEST(statements_and_portals_are_limited_in_number),
        TEST(input_may_be_split_at_any_byte),
        TEST(a_client_may_leave_at_any_byte),
        TEST(a_truncated_body_is_an_error_that_leaves_the_session_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
