/* bench_rows FD text|binary SQL: runs a query on a PostgreSQL connection that is already signed in,
 * and prints the count of rows, their bytes, a checksum that ignores their order, and the seconds.
 *
 * It keeps no row and decodes no value, so that the cores are left to the server. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/buffer.h"
#include "base/clock.h"

#define READ_SIZE (256 * KIB)

struct tally {
    uint64_t rows, bytes, checksum;
    bool ended;
};

static void require(bool holds, const char *why) {
    if (!holds) {
        fprintf(stderr, "bench_rows: %s\n", why);
        _exit(1);
    }
}

/* Takes the body. */
static void add_message(struct buffer *out, char type, struct buffer *body) {
    buffer_add_byte(out, (uint8_t)type);
    buffer_add_be(out, body->size + 4, 4);
    buffer_add_bytes(out, buffer_bytes(body));
    out->failed |= body->failed;
    buffer_free(body);
}

/* Parse, Bind, Execute and Sync, all unnamed, with no parameters and no limit on the rows. */
static void send_query(int fd, const char *sql, bool binary) {
    struct buffer out = {0}, body = {0};
    buffer_add_zeros(&body, 1);
    buffer_add_string(&body, sql);
    buffer_add_zeros(&body, 3);
    add_message(&out, 'P', &body);
    buffer_add_zeros(&body, 6);
    buffer_add_be(&body, 1, 2);
    buffer_add_be(&body, binary, 2);
    add_message(&out, 'B', &body);
    buffer_add_zeros(&body, 5);
    add_message(&out, 'E', &body);
    add_message(&out, 'S', &body);
    require(!out.failed && write(fd, out.data, out.size) == (ssize_t)out.size, "cannot send");
    buffer_free(&out);
}

static void report_error(struct bytes fields) {
    struct reader r = reader_of(fields);
    for (uint64_t code; (code = read_be(&r, 1)) != 0;) {
        const char *text = read_string(&r);
        require(code != 'M', text);
    }
    require(false, "the query failed");
}

/* Returns the size of the whole messages at the front. */
static size_t take_messages(struct bytes input, struct tally *tally) {
    struct reader r = reader_of(input);
    for (;;) {
        size_t taken = input.size - r.left;
        uint64_t type = read_be(&r, 1);
        struct bytes body = read_bytes(&r, read_be(&r, 4) - 4);
        if (r.failed)
            return taken;
        if (type == 'D') {
            tally->rows++;
            tally->bytes += body.size;
            tally->checksum += XXH3_64bits(body.data, body.size);
        } else if (type == 'E') {
            report_error(body);
        }
        tally->ended = type == 'Z';
    }
}

int main(int argc, char **argv) {
    require(argc == 4, "usage: bench_rows FD text|binary SQL");
    int fd = (int)strtol(argv[1], NULL, 10);
    require(fcntl(fd, F_SETFL, 0) == 0, "cannot make the socket block");
    int64_t start = clock_steady();
    send_query(fd, argv[3], strcmp(argv[2], "binary") == 0);
    struct tally tally = {0};
    struct buffer input = {0};
    while (!tally.ended) {
        uint8_t *room = buffer_reserve(&input, READ_SIZE);
        ssize_t size = room ? read(fd, room, READ_SIZE) : -1;
        require(size > 0, "the connection ended early");
        input.size += (size_t)size;
        buffer_consume(&input, take_messages(buffer_bytes(&input), &tally));
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %.6f\n", tally.rows, tally.bytes, tally.checksum,
           (double)(clock_steady() - start) / MICROS_PER_SECOND);
    buffer_free(&input);
    return 0;
}
