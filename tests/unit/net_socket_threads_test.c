#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/net.h"

#define FLOOD_SIZE (16 * MIB) /* more than the kernel will hold */

static struct net *net;
static struct net_listener *listener;
static struct error err;
static sem_t closings;

/* A connection's state is the connection. The first byte of each read is a command. */
static void say(struct net_connection *connection, const char *text) {
    struct buffer out = {0};
    buffer_add_string(&out, text);
    net_write(connection, &out);
}

static void *on_accept(void *context, struct net_connection *connection) {
    (void)context;
    say(connection, net_peer_is_loopback(connection) ? "near" : "far!");
    return connection;
}

static void on_read(void *connection, struct bytes input) {
    struct buffer flood = {0};
    char peer[NET_ADDRESS_SIZE];
    switch (input.data[0]) {
    case 'f':
        buffer_add_zeros(&flood, FLOOD_SIZE);
        net_write(connection, &flood);
        break;
    case 'p':
        net_pause(connection);
        say(connection, "paused");
        break;
    case 't':
        net_set_timer(connection, 1);
        break;
    case 'w':
        net_peer_address(connection, peer);
        say(connection, peer);
        break;
    case 'c':
        say(connection, "bye");
        net_close(connection);
        break;
    default:
        say(connection, "read");
    }
}

static void on_closed(void *connection) {
    net_release(connection);
    sem_post(&closings);
}
static void on_drained(void *connection) {
    say(connection, "drained");
}
static void on_timeout(void *connection) {
    say(connection, "timeout");
}
static void on_stopping(void *connection) {
    say(connection, "stopping");
}
static void on_hangup(void *connection) {
    say(connection, "hangup");
    net_resume(connection);
}

static const struct net_handler handler = {on_accept,  on_read,   on_closed,  on_drained,
                                           on_timeout, on_hangup, on_stopping};

static enum status listen_on(const char *address, uint16_t port, struct net_listener **out) {
    struct net_listener_config config = {address, port, &handler, NULL, bytes_of_string("full")};
    return net_listen(net, &config, out, &err);
}

static int set_up(void **state) {
    (void)state;
    sem_init(&closings, 0, 0);
    return net_create(&(struct net_config){.loops = 2, .max_connections = 2}, &net, &err) ||
           listen_on("localhost", 0, &listener);
}

static int tear_down(void **state) {
    (void)state;
    net_listener_destroy(listener);
    net_destroy(net);
    return sem_destroy(&closings);
}

static void expect(int fd, const char *text) {
    char found[NET_ADDRESS_SIZE] = "";
    assert_int_equal(recv(fd, found, strlen(text), MSG_WAITALL), strlen(text));
    assert_string_equal(found, text);
}

static void expect_end(int fd) {
    char byte;
    assert_int_equal(recv(fd, &byte, 1, 0), 0);
    close(fd);
}

static int dial(const char *address, const struct net_listener *to, const char *greeting) {
    char port[8];
    snprintf(port, sizeof port, "%u", net_listener_port(to));
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, *found;
    assert_int_equal(getaddrinfo(address, port, &hints, &found), 0);
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, found->ai_addr, found->ai_addrlen), 0);
    freeaddrinfo(found);
    expect(fd, greeting);
    return fd;
}

static void command(int fd, char letter) {
    assert_int_equal(send(fd, &letter, 1, MSG_NOSIGNAL), 1);
}

static void test_bad_ports_and_addresses_are_told_apart(void **state) {
    (void)state;
    struct net_listener *second;
    assert_int_equal(listen_on("127.0.0.1", net_listener_port(listener), &second), STATUS_EXISTS);
    assert_int_equal(listen_on("nowhere", 0, &second), STATUS_INVALID);
}

static void test_ipv6(void **state) {
    (void)state;
    struct net_listener *second;
    if (listen_on("::1", 0, &second) != STATUS_OK) {
        print_message("no IPv6 loopback: %s\n", err.message);
        skip();
    }
    int fd = dial("::1", second, "near");
    command(fd, 'w');
    expect(fd, "[::1]:");
    close(fd);
    net_listener_destroy(second);
}

static void test_output_queues_and_timers_fire(void **state) {
    (void)state;
    int fd = dial("127.0.0.1", listener, "near");
    command(fd, 'f');
    void *flood = malloc(FLOOD_SIZE);
    assert_int_equal(recv(fd, flood, FLOOD_SIZE, MSG_WAITALL), FLOOD_SIZE);
    free(flood);
    expect(fd, "drained");
    command(fd, 't');
    expect(fd, "timeout");
    close(fd);
    sem_wait(&closings);
}

static void test_a_paused_connection_sees_the_hangup_before_the_input(void **state) {
    (void)state;
    int fd = dial("127.0.0.1", listener, "near");
    command(fd, 'p');
    expect(fd, "paused");
    command(fd, '.');
    shutdown(fd, SHUT_WR);
    expect(fd, "hangupread");
    expect_end(fd);
}

static void test_the_last_reply_reaches_a_client_that_is_still_sending(void **state) {
    (void)state;
    int fd = dial("127.0.0.1", listener, "near");
    char *flood = calloc(1, FLOOD_SIZE);
    flood[0] = 'c';
    assert_int_equal(send(fd, flood, FLOOD_SIZE, MSG_NOSIGNAL), FLOOD_SIZE);
    free(flood);
    expect(fd, "bye");
    expect_end(fd);
}

static void test_connections_are_limited(void **state) {
    (void)state;
    int first = dial("127.0.0.1", listener, "near"), second = dial("127.0.0.1", listener, "near");
    int refused = dial("127.0.0.1", listener, "full");
    close(first);
    sem_wait(&closings);
    /* A refused client that stays takes nobody's place. */
    close(dial("127.0.0.1", listener, "near"));
    expect_end(refused);
    close(second);
}

static void test_a_stop_lets_work_finish(void **state) {
    (void)state;
    int fd = dial("127.0.0.1", listener, "near");
    net_listener_stop(listener, INT32_MAX);
    expect(fd, "stopping");
    command(fd, 'c');
    expect(fd, "bye");
    expect_end(fd);
}

static void test_a_stop_resets_what_outlasts_the_grace(void **state) {
    (void)state;
    int fd = dial("127.0.0.1", listener, "near");
    net_listener_stop(listener, 1);
    expect(fd, "stopping");
    char byte;
    assert_true(recv(fd, &byte, 1, 0) < 0 && errno == ECONNRESET);
    close(fd);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_bad_ports_and_addresses_are_told_apart),
        TEST(test_ipv6),
        TEST(test_output_queues_and_timers_fire),
        TEST(test_a_paused_connection_sees_the_hangup_before_the_input),
        TEST(test_the_last_reply_reaches_a_client_that_is_still_sending),
        TEST(test_connections_are_limited),
        TEST(test_a_stop_lets_work_finish),
        TEST(test_a_stop_resets_what_outlasts_the_grace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
