/* Whatever is taken for a time zone gives an offset that a timestamp's text can carry, always. */
#include <assert.h>
#include <stdlib.h>

#include "columnar/zone.h"
#include "columnar/zone_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_offset(int32_t east) {
    assert(abs(east) < 16 * 3600);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    struct zone_rules rules;
    struct error err;
    int32_t east;
    if (zone_parse_fixed(bytes_of(data, size), &east))
        check_offset(east);
    if (zone_rules_parse(bytes_of(data, size), &arena, &rules, &err) == STATUS_OK) {
        struct zone zone = {&rules};
        check_offset(zone_offset_at(zone, INT64_MIN));
        for (int64_t seconds = INT64_MAX; seconds > 0; seconds /= 3) {
            check_offset(zone_offset_at(zone, seconds));
            check_offset(zone_offset_of_local(zone, -seconds / 2));
        }
        for (size_t i = 0; i < rules.count; i++)
            assert(rules.instants[i] == INT64_MIN ||
                   zone_offset_at(zone, rules.instants[i] - 1) == rules.offsets[i]);
    }
    arena_free(&arena);
    return 0;
}
