// Writes rows 11 to 30 of targets.py with node-postgres, and reads them back. Takes libpq's
// variables.
const assert = require("node:assert/strict");
const { Pool } = require("pg");
const Cursor = require("pg-cursor");

const INSERT = "INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
const HOUR = 3600_000;

// As the driver gives it back: 64-bit numbers as strings, and times in milliseconds.
function row(n) {
  if (n % 5 === 0) return [`${n}`, ...Array(10).fill(null)];
  return [
    `${n}`,
    new Date(Date.parse("2026-01-02T12:00:00.123Z") + n * HOUR),
    `it's é, "${n}"\t\\`,
    `${n}.25`,
    n / 8,
    n % 2 === 0,
    new Date(2026, 0, 1 + n),
    Buffer.from([0, n, 255, 92]),
    `00000000-0000-${n.toString(16).padStart(4, "0")}-0000-000000000000`,
    ["a b", 'q"\\', "NULL", `${n}`],
    [n, -n],
  ];
}

function rows(first, last) {
  return Array.from({ length: last - first + 1 }, (_, i) => row(first + i));
}

async function write(pool, client) {
  const results = await Promise.all(rows(11, 20).map((values) => pool.query(INSERT, values)));
  assert.ok(results.every((result) => result.command === "INSERT" && result.rowCount === 1));
  for (const ending of ["ROLLBACK", "COMMIT"]) {
    await client.query("BEGIN");
    for (const values of rows(21, 30)) await client.query({ name: "insert", text: INSERT, values });
    await client.query(ending);
  }
  await assert.rejects(client.query(INSERT, Array(11).fill(null)), { code: "23502" });
}

async function read(client) {
  const select = "SELECT * FROM events WHERE id > $1 ORDER BY id";
  const all = await client.query({ text: select, values: [0], rowMode: "array" });
  assert.deepEqual(all.rows, rows(1, 30));

  const cursor = client.query(new Cursor(select, [20], { rowMode: "array" }));
  assert.deepEqual(await cursor.read(4), rows(21, 24));
  assert.deepEqual(await cursor.read(4), rows(25, 28));
  await cursor.close();

  const among = await client.query("SELECT count(*) AS n FROM events WHERE id = ANY($1)", [[1, 2, 99]]);
  assert.deepEqual(among.rows, [{ n: "2" }]);
  const echo = await client.query("SELECT $1::text AS s, $2::json AS j", ["é", { a: [1] }]);
  assert.deepEqual(echo.rows, [{ s: "é", j: { a: [1] } }]);
  const script = await client.query("SELECT 1 AS a; SELECT true AS b");
  assert.deepEqual(script.map((result) => result.rows), [[{ a: 1 }], [{ b: true }]]);
}

async function main() {
  const pool = new Pool();
  const client = await pool.connect();
  await write(pool, client);
  await read(client);
  client.release();
  await pool.end();
}

main();
