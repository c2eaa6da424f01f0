#include "base/metrics.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"

/* Each bucket's upper bound in microseconds. The last bucket has none. */
static const int64_t bounds[METRIC_BUCKETS - 1] = {
    100,   250,    500,    1000,   2500,    5000,    10000,    25000,
    50000, 100000, 250000, 500000, 1000000, 5000000, 30000000,
};

static const char *const kind_names[] = {
    [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_DURATION] = "histogram"};

/* Written only before main. Sorted, because the format wants a family's lines together. */
static struct metric *registered;
static int64_t started_at;

__attribute__((constructor)) static void note_start(void) {
    started_at = clock_now();
}

/* The name without its labels. */
static struct bytes family_of(const struct metric *metric) {
    return bytes_of(metric->name, strcspn(metric->name, "{"));
}

/* What stands between the braces. */
static struct bytes labels_of(const struct metric *metric) {
    const char *brace = strchr(metric->name, '{');
    return brace ? bytes_of(brace + 1, strlen(brace) - 2) : bytes_of_string("");
}

static bool sorts_before(const struct metric *a, const struct metric *b) {
    struct bytes left = family_of(a), right = family_of(b);
    if (bytes_equal(left, right))
        return strcmp(a->name, b->name) < 0;
    int order = memcmp(left.data, right.data, MIN(left.size, right.size));
    return order != 0 ? order < 0 : left.size < right.size;
}

void metrics_register(struct metric *metric) {
    struct metric **link = &registered;
    while (*link && sorts_before(*link, metric))
        link = &(*link)->next;
    metric->next = *link;
    *link = metric;
}

void metric_observe(struct metric *metric, int64_t micros) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds) && micros > bounds[bucket])
        bucket++;
    atomic_fetch_add_explicit(&metric->buckets[bucket], 1, memory_order_relaxed);
    metric_add(metric, micros);
}

static double seconds_of(int64_t micros) {
    return (double)micros / MICROS_PER_SECOND;
}

static void render_heading(struct buffer *out, struct bytes family, enum metric_kind kind,
                           const char *help) {
    buffer_printf(out, "# HELP %.*s %s\n# TYPE %.*s %s\n", BYTES_ARG(family), help,
                  BYTES_ARG(family), kind_names[kind]);
}

static void render_duration(struct buffer *out, const struct metric *metric) {
    struct bytes family = family_of(metric), labels = labels_of(metric);
    int64_t count = 0;
    for (size_t i = 0; i < METRIC_BUCKETS; i++) {
        count += metric->buckets[i];
        buffer_printf(out, "%.*s_bucket{%.*s%sle=\"", BYTES_ARG(family), BYTES_ARG(labels),
                      labels.size > 0 ? "," : "");
        if (i < COUNT_OF(bounds))
            buffer_printf(out, "%g", seconds_of(bounds[i]));
        else
            buffer_add_string(out, "+Inf");
        buffer_printf(out, "\"} %" PRId64 "\n", count);
    }
    const char *braces = metric->name + family.size;
    buffer_printf(out, "%.*s_sum%s %.6f\n", BYTES_ARG(family), braces, seconds_of(metric->value));
    buffer_printf(out, "%.*s_count%s %" PRId64 "\n", BYTES_ARG(family), braces, count);
}

static void render_value(struct buffer *out, const char *name, enum metric_kind kind,
                         const char *help, double value) {
    render_heading(out, bytes_of_string(name), kind, help);
    buffer_printf(out, "%s %.16g\n", name, value);
}

static void render_memory(struct buffer *out) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        double page = (double)sysconf(_SC_PAGESIZE);
        render_value(out, "process_virtual_memory_bytes", METRIC_GAUGE, "Address space in use.",
                     strtod(line, &rest) * page);
        render_value(out, "process_resident_memory_bytes", METRIC_GAUGE, "Memory in use.",
                     strtod(rest, NULL) * page);
    }
    fclose(file);
}

static void render_descriptors(struct buffer *out) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        render_value(out, "process_max_fds", METRIC_GAUGE, "The limit on open files.",
                     (double)limit.rlim_cur);
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    int64_t count = -1; /* the listing has one of its own */
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    render_value(out, "process_open_fds", METRIC_GAUGE, "Open files and sockets.", (double)count);
}

static void render_process(struct buffer *out) {
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        render_value(
            out, "process_cpu_seconds_total", METRIC_COUNTER, "User and system CPU time.",
            seconds_of((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * MICROS_PER_SECOND +
                       usage.ru_utime.tv_usec + usage.ru_stime.tv_usec));
    render_value(out, "process_start_time_seconds", METRIC_GAUGE,
                 "When the process started, since the Unix epoch.", seconds_of(started_at));
    render_memory(out);
    render_descriptors(out);
}

void metrics_render(struct buffer *out) {
    struct bytes family = {0};
    for (const struct metric *metric = registered; metric; metric = metric->next) {
        if (!bytes_equal(family, family_of(metric))) {
            family = family_of(metric);
            render_heading(out, family, metric->kind, metric->help);
        }
        if (metric->kind == METRIC_DURATION)
            render_duration(out, metric);
        else
            buffer_printf(out, "%s %" PRId64 "\n", metric->name, (int64_t)metric->value);
    }
    render_process(out);
}
