// Writes rows 1 to 103 with pgx's defaults, and reads them back. Takes libpq's variables.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const insertRow = "INSERT INTO t VALUES ($1, $2, $3, $4)"

var (
	ctx  = context.Background()
	noon = time.Date(2026, 1, 2, 12, 0, 0, 123456000, time.UTC)
)

func expect(expected, actual any) {
	if !reflect.DeepEqual(expected, actual) {
		log.Panicf("expected %v but got %v", expected, actual)
	}
}

func must[T any](value T, err error) T {
	expect(nil, err)
	return value
}

func text(id int64) string {
	return fmt.Sprintf("it's é %d", id)
}

func wrongPasswordIsRefused() {
	_, err := pgx.Connect(ctx, "password=wrong")
	var refusal *pgconn.PgError
	expect(true, errors.As(err, &refusal))
	expect("28P01", refusal.Code)
}

func write(conn *pgx.Conn) {
	expect(int64(1), must(conn.Exec(ctx, insertRow, 1, noon, text(1), 12.5)).RowsAffected())

	batch := &pgx.Batch{}
	for id := int64(2); id <= 101; id++ {
		batch.Queue(insertRow, id, noon, text(id), 12.5)
	}
	expect(nil, conn.SendBatch(ctx, batch).Close())

	// In the binary format, with the types that describing a SELECT gave.
	rows := pgx.CopyFromRows([][]any{{102, noon, text(102), 12.5}, {103, noon, text(103), 12.5}})
	columns := []string{"id", "ts", "s", "price"}
	expect(int64(2), must(conn.CopyFrom(ctx, pgx.Identifier{"t"}, columns, rows)))
}

func read(conn *pgx.Conn) {
	var id, count int64
	var ts time.Time
	var s string
	var price float64
	rows := must(conn.Query(ctx, "SELECT * FROM t WHERE id > $1 ORDER BY id", 0))
	must(pgx.ForEachRow(rows, []any{&id, &ts, &s, &price}, func() error {
		count++
		expect([]any{count, noon, text(count), 12.5}, []any{id, ts.UTC(), s, price})
		return nil
	}))
	expect(int64(103), count)
}

func main() {
	wrongPasswordIsRefused()
	conn := must(pgx.Connect(ctx, ""))
	defer conn.Close(ctx)
	expect(nil, conn.Ping(ctx))
	must(conn.Exec(ctx, "CREATE TABLE t (id BIGINT, ts TIMESTAMPTZ, s VARCHAR, price DECIMAL(9, 2))"))
	write(conn)
	read(conn)
}
