// Writes rows 11 to 110 of targets.py in each of pgx's modes, and reads them back. Takes libpq's
// variables.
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
	"github.com/jackc/pgx/v5/pgtype"
)

const insertRow = "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"

var (
	ctx     = context.Background()
	columns = []string{"id", "ts", "s", "price", "ratio", "ok", "day", "raw", "uid", "tags", "counts"}
	modes   = []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}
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

func expectFailure(state string, err error) {
	var refusal *pgconn.PgError
	expect(true, errors.As(err, &refusal))
	expect(state, refusal.Code)
}

func row(n int) []any {
	if n%5 == 0 {
		return append([]any{int64(n)}, make([]any, len(columns)-1)...)
	}
	return []any{
		int64(n), time.Date(2026, 1, 2, 12+n, 0, 0, 123456000, time.UTC),
		fmt.Sprintf("it's é, \"%d\"\t\\", n), float64(n) + 0.25, float64(n) / 8, n%2 == 0,
		pgtype.Date{Time: time.Date(2026, 1, 1+n, 0, 0, 0, 0, time.UTC), Valid: true},
		[]byte{0, byte(n), 255, 92}, pgtype.UUID{Bytes: [16]byte{7: byte(n)}, Valid: true},
		[]string{"a b", "q\"\\", "NULL", fmt.Sprint(n)}, []int32{int32(n), int32(-n)},
	}
}

// Twenty rows from `first` on: alone, in a batch, and by binary COPY in a transaction.
func write(conn *pgx.Conn, first int) {
	expect(int64(1), must(conn.Exec(ctx, insertRow, row(first)...)).RowsAffected())

	batch, failing := &pgx.Batch{}, &pgx.Batch{}
	var copied [][]any
	for n := first + 1; n < first+10; n++ {
		batch.Queue(insertRow, row(n)...)
	}
	for n := first + 10; n < first+20; n++ {
		copied = append(copied, row(n))
	}
	expect(nil, conn.SendBatch(ctx, batch).Close())
	failing.Queue(insertRow, row(first)...)
	failing.Queue(insertRow, make([]any, len(columns))...)
	expectFailure("23502", conn.SendBatch(ctx, failing).Close())

	tx := must(conn.Begin(ctx))
	expect(int64(10), must(tx.CopyFrom(ctx, pgx.Identifier{"events"}, columns, pgx.CopyFromRows(copied))))
	expect(nil, tx.Commit(ctx))
}

// Scans each column into the Go type that it was written from.
func read(conn *pgx.Conn, last int) {
	rows := must(conn.Query(ctx, "SELECT * FROM events WHERE id > $1 ORDER BY id", 0))
	for n := 1; n <= last; n++ {
		expect(true, rows.Next())
		wanted := row(n)
		if wanted[1] == nil {
			expect(wanted, must(rows.Values()))
			continue
		}
		found := make([]any, len(wanted))
		for i, value := range wanted {
			found[i] = reflect.New(reflect.TypeOf(value)).Interface()
		}
		expect(nil, rows.Scan(found...))
		for i := range found {
			found[i] = reflect.ValueOf(found[i]).Elem().Interface()
		}
		found[1] = found[1].(time.Time).UTC()
		expect(wanted, found)
	}
	expect(false, rows.Next())
	expect(nil, rows.Err())

	var count int
	among := conn.QueryRow(ctx, "SELECT count(*) FROM events WHERE id = ANY($1)", []int64{1, 2, -1})
	expect(nil, among.Scan(&count))
	expect(2, count)
}

func main() {
	_, err := pgx.Connect(ctx, "password=wrong")
	expectFailure("28P01", err)
	for i, mode := range modes {
		log.Print(mode)
		conn := must(pgx.Connect(ctx, "default_query_exec_mode="+mode))
		expect(nil, conn.Ping(ctx))
		write(conn, 11+20*i)
		read(conn, 30+20*i)
		expect(nil, conn.DeallocateAll(ctx))
		expect(nil, conn.Close(ctx))
	}
}
