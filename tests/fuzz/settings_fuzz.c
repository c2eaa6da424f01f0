/* The settings file, against the server's own table. */
#include <assert.h>

#include "app/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever number was accepted reads back the same from the way that it is shown. */
static void check_round_trip(const struct settings *settings, const struct setting *setting) {
    uint64_t before = 0;
    const char *field = (const char *)settings->values + setting->offset;
    memcpy(&before, field, setting->width);
    struct buffer flag = {0};
    struct error err;
    buffer_printf(&flag, "--%s=", setting->name);
    settings_format(settings, setting, &flag);
    char *arguments[] = {(char *)buffer_string(&flag), NULL};

    assert(settings_load(settings, arguments, arguments + 1, &err) == STATUS_OK);
    assert(memcmp(&before, field, setting->width) == 0);
    buffer_free(&flag);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct config config = config_defaults();
    struct settings settings = config_settings(&config);
    struct error err;
    if (settings_apply_yaml(&settings, bytes_of(data, size), "input", &err) == STATUS_OK)
        for (size_t i = 0; i < settings.count; i++)
            if (settings.table[i].kind != SETTING_TEXT && settings.table[i].kind != SETTING_FILE)
                check_round_trip(&settings, &settings.table[i]);
    config_free(&config);
    return 0;
}
