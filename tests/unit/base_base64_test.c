#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base64.h"

/* RFC 4648, section 10: the prefixes of "foobar". */
static void matches_the_published_vectors(void **state) {
    (void)state;
    static const char *const spelled[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < COUNT_OF(spelled); size++) {
        struct buffer text = {0}, data = {0};
        base64_encode(&text, bytes_of("foobar", size));
        assert_string_equal(buffer_string(&text), spelled[size]);
        assert_true(base64_decode(&data, buffer_bytes(&text)));
        assert_true(bytes_equal(buffer_bytes(&data), bytes_of("foobar", size)));
        buffer_free(&text);
        buffer_free(&data);
    }
}

static void refuses_every_other_spelling(void **state) {
    (void)state;
    static const char *const wrong[] = {"Zg",   "Zg=",  "Zh==",     "Zm9=",     "Z===",     "====",
                                        "Zg=v", "Zm9-", "Zg==Zg==", "Zm9v Zg=", "Zm9vZg=\n"};
    struct buffer data = {0};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_false(base64_decode(&data, bytes_of_string(wrong[i])));
        assert_int_equal(data.size, 0);
    }
    assert_false(base64_decode(&data, bytes_of("Zm9\0", 4)));
    buffer_free(&data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_the_published_vectors),
        cmocka_unit_test(refuses_every_other_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
