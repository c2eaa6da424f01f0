#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/logging.h"

/* What logging `message` at the info level writes to standard error. */
static const char *logged(const char *message) {
    static char text[8192];
    int original = dup(STDERR_FILENO), capture = memfd_create("log", 0);
    dup2(capture, STDERR_FILENO);
    logging_info("tested", "%s", message);
    dup2(original, STDERR_FILENO);
    ssize_t size = pread(capture, text, sizeof text - 1, 0);
    assert_true(size >= 0);
    text[size] = '\0';
    close(original);
    close(capture);
    return text;
}

static void a_message_cannot_break_out_of_its_line(void **state) {
    (void)state;
    logging_configure(LOGGING_INFO, false);
    assert_string_equal(strchr(logged("a\"\nlevel=error"), 'Z'),
                        "Z level=info event=tested message=\"a\\\"\\nlevel=error\"\n");
    logging_configure(LOGGING_INFO, true);
    assert_string_equal(strchr(logged("a\"\n"), 'Z'),
                        "Z\",\"level\":\"info\",\"event\":\"tested\",\"message\":\"a\\\"\\n\"}\n");
}

static void a_long_message_is_cut_but_still_closed(void **state) {
    (void)state;
    char message[5000] = {0};
    memset(message, 'x', sizeof message - 1);
    logging_configure(LOGGING_INFO, true);
    const char *line = logged(message);
    assert_in_range(strlen(line), 2048, 2200);
    assert_string_equal(strrchr(line, 'x'), "x\"}\n");
}

static void lesser_levels_are_dropped(void **state) {
    (void)state;
    logging_configure(LOGGING_WARNING, false);
    assert_string_equal(logged("quiet"), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_cannot_break_out_of_its_line),
        cmocka_unit_test(a_long_message_is_cut_but_still_closed),
        cmocka_unit_test(lesser_levels_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
