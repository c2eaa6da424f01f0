#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"

struct values {
    const char *file, *name;
    uint16_t port, neighbour;
    bool fast;
    int colour;
    uint64_t size, patience;
    int64_t age;
};

#define FIELD(member) SETTING_FIELD(struct values, member)
#define LIST(...) ((char *[]){__VA_ARGS__, NULL})
#define NONE ((char *[]){NULL})

static const struct setting table[] = {
    {"config", SETTING_FILE, FIELD(file), "A file."},
    {"full-name", SETTING_TEXT, FIELD(name), "A name."},
    {"port", SETTING_COUNT, FIELD(port), "A port.", 0, UINT16_MAX, "PORT"},
    {"fast", SETTING_SWITCH, FIELD(fast), "A switch."},
    {"colour", SETTING_CHOICE, FIELD(colour), "A choice.", .form = "red|green|blue"},
    {"size", SETTING_SIZE, FIELD(size), "A size.", KIB},
    {"age", SETTING_MICROS, FIELD(age), "A duration."},
    {"patience", SETTING_MILLIS, FIELD(patience), "Another."},
};

static struct values values;
static struct arena arena;
static struct error err;
static const struct settings settings = {table, COUNT_OF(table), &values, &arena};

static int reset(void **state) {
    (void)state;
    values = (struct values){.port = 1, .neighbour = 7, .size = 3 * MIB};
    arena_free(&arena);
    return 0;
}

static void load(char **arguments, char **environment) {
    if (settings_load(&settings, arguments, environment, &err) != STATUS_OK)
        fail_msg("%s", err.message);
}

static enum status apply(const char *yaml) {
    return settings_apply_yaml(&settings, bytes_of_string(yaml), "f", &err);
}

static void flags_beat_variables_beat_the_file(void **state) {
    (void)state;
    char variable[] = "WEIR_CONFIG=/tmp/weir-settings-XXXXXX";
    char *path = strchr(variable, '/');
    const char yaml[] = "port: 2\nfull_name: file\ncolour: blue\nfast: yes\n";
    int file = mkstemp(path);
    assert_int_equal(write(file, yaml, strlen(yaml)), strlen(yaml));
    close(file);
    load(LIST("--port", "65535", "--fast=false"),
         LIST("WEIR_PORT=3", "WEIR_FULL_NAME=a=b", "WEIR_COLOUR=", "WEIR_PORTS=x", variable));
    unlink(path);
    assert_int_equal(values.port, 65535);
    assert_int_equal(values.neighbour, 7);
    assert_false(values.fast);
    assert_string_equal(values.name, "a=b");
    assert_int_equal(values.colour, 2);
    assert_int_equal(values.size, 3 * MIB);
}

static void units_scale(void **state) {
    (void)state;
    load(LIST("--size=512MiB", "--age", "90s", "--fast", "--patience", "2h"), NONE);
    assert_int_equal(values.size, 512 * MIB);
    assert_int_equal(values.age, 90 * MICROS_PER_SECOND);
    assert_int_equal(values.patience, 7200000);
    assert_true(values.fast);
    load(LIST("--size", "2 gb", "--age", "0", "--patience", "5ms"), NONE);
    assert_int_equal(values.size, 2000000000);
    assert_int_equal(values.age, 0);
    assert_int_equal(values.patience, 5);
}

static void a_wrong_flag_names_itself_and_the_remedy(void **state) {
    (void)state;
    static char *const cases[][2] = {
        {"--prot=1", "unknown setting --prot: did you mean --port?"},
        {"--nonsense", "unknown setting --nonsense: --help lists them all"},
        {"--port", "--port: needs a value"},
        {"--full-name=", "--full-name: needs a value"},
        {"--port=65536", "--port: 65536 is too large: use at most 65535"},
        {"--port=-1", "--port: \"-1\" is not a whole number"},
        {"--size=1023", "--size: 1023 is too small: use at least 1KiB"},
        {"--size=1.5GiB", "--size: \"1.5GiB\" is not a whole size such as 512MiB or 2GiB"},
        {"--size=16777217TiB",
         "--size: 16777217TiB is too large: use at most 9223372036854775807B"},
        {"--age=60", "--age: \"60\" is not a whole duration such as 250ms, 60s, 5m, 24h or 7d"},
        {"--fast=maybe", "--fast: \"maybe\" is not true or false"},
        {"--colour=gree", "--colour: \"gree\" is not one of red|green|blue"},
        {"--config=/", "cannot read the settings file /: Is a directory"},
        {"--config=/dev/zero", "/dev/zero: a settings file may have at most 1048576 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(settings_load(&settings, LIST(cases[i][0]), NONE, &err), STATUS_OK);
        assert_string_equal(err.message, cases[i][1]);
    }
    assert_int_equal(settings_load(&settings, LIST("--full-name", "--fast"), NONE, &err),
                     STATUS_INVALID);
    assert_int_equal(settings_load(&settings, NONE, LIST("WEIR_PORT=x"), &err), STATUS_INVALID);
    assert_string_equal(err.message, "WEIR_PORT: \"x\" is not a whole number");
}

static void a_wrong_file_names_its_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"port: 1\nfull-name: x", "f, line 2: unknown setting full-name: did you mean full_name?"},
        {"port: 1\nport: 2", "f, line 2: port is set twice"},
        {"config: other.yaml", "f, line 1: unknown setting config"},
        {"full_name: ~", "f, line 1: full_name: needs a value"},
        {"full_name: \"a\\0b\"", "f, line 1: a setting cannot hold a zero byte"},
        {"port:\n  number: 1", "f, line 2: expected lines of"},
        {"port: [1]", "f, line 1: expected lines of"},
        {"port: &a 1\nsize: *a", "f, line 2: expected lines of"},
        {"just words", "f, line 1: expected lines of"},
        {"port: 1\nfull_name: \"x", "f, line 2: not YAML"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(apply(cases[i][0]), STATUS_OK);
        err.message[strlen(cases[i][1])] = '\0';
        assert_string_equal(err.message, cases[i][1]);
    }
    assert_int_equal(apply("---\n# nothing yet\n"), STATUS_OK);
}

static void a_truncated_file_applies_a_prefix_or_fails(void **state) {
    const char yaml[] = "full_name: 'a: b'\nsize: 2MiB\n";
    for (size_t size = 0; size < sizeof yaml; size++) {
        reset(state);
        enum status status = settings_apply_yaml(&settings, bytes_of(yaml, size), "f", &err);
        if (status == STATUS_OK && size > 0)
            assert_string_equal(values.name, "a: b");
        assert_int_equal(values.size, size >= sizeof yaml - 2 ? 2 * MIB : 3 * MIB);
    }
}

static void help_shows_forms_and_defaults(void **state) {
    (void)state;
    struct buffer help = {0};
    values.age = 120 * MICROS_PER_SECOND;
    settings_describe(&settings, &help);
    const char *text = buffer_string(&help);
    assert_non_null(strstr(text, "  --full-name TEXT\n      A name.\n"));
    assert_non_null(strstr(text, "  --fast  (default: false)\n"));
    assert_non_null(strstr(text, "  --colour red|green|blue  (default: red)\n"));
    assert_non_null(strstr(text, "  --size SIZE  (default: 3MiB)\n"));
    assert_non_null(strstr(text, "  --age DURATION  (default: 2m)\n"));
    buffer_free(&help);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(flags_beat_variables_beat_the_file, reset),
        cmocka_unit_test_setup(units_scale, reset),
        cmocka_unit_test_setup(a_wrong_flag_names_itself_and_the_remedy, reset),
        cmocka_unit_test_setup(a_wrong_file_names_its_line, reset),
        cmocka_unit_test_setup(a_truncated_file_applies_a_prefix_or_fails, reset),
        cmocka_unit_test_setup(help_shows_forms_and_defaults, reset),
    };
    return cmocka_run_group_tests(tests, NULL, reset);
}
