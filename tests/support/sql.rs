//! A connection whose rows come back as text, so that assertions are short.

use std::sync::Mutex;

use diesel::connection::SimpleConnection;
use diesel::sql_types::Text;
use diesel::{Connection, PgConnection, QueryResult, QueryableByName, RunQueryDsl};

use super::wait::poll;

/// `text` as an SQL string.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub struct Session {
    url: String,
    conn: Mutex<PgConnection>,
}

#[derive(QueryableByName)]
struct Line {
    #[diesel(sql_type = Text)]
    line: String,
}

impl Session {
    pub fn open(url: &str) -> Session {
        Session { url: url.to_owned(), conn: Mutex::new(establish(url)) }
    }

    /// A second connection to the same database, as the same role.
    pub fn connect(&self) -> Session {
        Session::open(&self.url)
    }

    /// For after the server has restarted.
    pub fn reconnect(&self) {
        *self.conn.lock().unwrap() = establish(&self.url);
    }

    /// Runs one statement or several.
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        if let Err(error) = self.try_sql(sql) {
            panic!("{error}\nin: {sql}");
        }
    }

    pub fn try_sql(&self, sql: &str) -> Result<(), String> {
        self.conn.lock().unwrap().batch_execute(sql).map_err(|error| error.to_string())
    }

    /// A line for each row, such as `1|Pet 1|NULL|true`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let wrapped = format!(
            "WITH asked AS ({sql}\n) SELECT (SELECT string_agg(coalesce(value, 'NULL'), '|' ORDER BY ordinality)
             FROM json_each_text(row_to_json(asked.*)) WITH ORDINALITY) AS line FROM asked"
        );
        let lines: QueryResult<Vec<Line>> = diesel::sql_query(wrapped).load(&mut *self.conn.lock().unwrap());
        match lines {
            Ok(lines) => lines.into_iter().map(|row| row.line).collect(),
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    /// The only row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql} gave {rows:?}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn json(&self, sql: &str) -> serde_json::Value {
        serde_json::from_str(&self.value(sql)).unwrap()
    }

    /// The sorted whole-number `id`s of `from`, which may go on with a WHERE: `assert_eq!(w.ids("pets"), [1, 2])`.
    #[track_caller]
    pub fn ids(&self, from: &str) -> Vec<i64> {
        self.rows(&format!("SELECT id FROM {from} ORDER BY id")).iter().map(|id| id.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn count(&self, from: &str) -> i64 {
        self.value(&format!("SELECT count(*) FROM {from}")).parse().unwrap()
    }

    /// Polls until `sql` gives exactly `expected`.
    #[track_caller]
    pub fn wait_for_rows(&self, sql: &str, expected: &[&str]) {
        if poll(|| (self.rows(sql) == expected).then_some(())).is_none() {
            assert_eq!(self.rows(sql), expected, "gave up waiting on: {sql}");
        }
    }

    /// Runs `sql` in a transaction that stays open, so whoever needs its locks waits: `LOCK pets`, or a `FOR UPDATE`.
    #[track_caller]
    pub fn barrier(&self, sql: &str) -> Barrier {
        let holder = self.connect();
        let pid = holder.value("SELECT pg_backend_pid()");
        holder.sql(&format!("BEGIN; {sql}"));
        Barrier { holder, pid, observer: self.connect() }
    }
}

/// An open transaction. Dropping it rolls it back.
pub struct Barrier {
    pub holder: Session,
    pid: String,
    observer: Session,
}

impl Barrier {
    /// Waits until someone is blocked here. Raise `worker.lock_timeout` to keep them here.
    #[track_caller]
    pub fn wait_for_arrival(&self) {
        self.observer.wait_for_rows(&self.anyone_blocked(), &["true"]);
    }

    /// Waits until nobody is blocked here.
    #[track_caller]
    pub fn wait_for_departure(&self) {
        self.observer.wait_for_rows(&self.anyone_blocked(), &["false"]);
    }

    /// Commits.
    #[track_caller]
    pub fn release(self) {
        self.holder.sql("COMMIT");
    }

    fn anyone_blocked(&self) -> String {
        format!("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND {} = ANY (pg_blocking_pids(pid)))", self.pid)
    }
}

fn establish(url: &str) -> PgConnection {
    let mut conn = PgConnection::establish(url).unwrap();
    conn.batch_execute("SET client_min_messages = error").unwrap();
    conn
}
