//! An entry as it is stored, and the hash that chains it to the one before.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, SqliteConnection};

use super::{Actor, Entry, Id, Migration, NewEntry, released};

/// The columns between `seq` and `hash`, in the order in which they are hashed.
const COLUMNS: [&str; 16] = [
    "at",
    "table_name",
    "migration",
    "phase",
    "event",
    "step",
    "sql",
    "summary",
    "detail",
    "standing",
    "operator",
    "account",
    "user",
    "role",
    "host",
    "version",
];

/// The field of a stored `detail` that holds the step's id. A new column would change every hash.
const STEP_ID: &str = "step_id";

/// Hashed as the stored text, never as parsed values, so that no later version can hash it
/// otherwise.
pub struct StoredRow {
    pub seq: i64,
    cells: [Option<String>; COLUMNS.len()],
    pub hash: String,
}

/// Of fixed width, so that text order is time order.
pub fn time_text(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Micros, true)
}

impl StoredRow {
    pub fn new(seq: i64, at: DateTime<Utc>, entry: &NewEntry, previous: &str) -> Self {
        let Actor { operator, account, user, role, host, version } = entry.actor.clone();
        let cells = [
            Some(time_text(at)),
            Some(entry.table.to_string()),
            entry.migration.map(|id| id.to_string()),
            Some(entry.phase.clone()),
            Some(entry.event.to_string()),
            entry.step.clone(),
            entry.sql.clone(),
            Some(entry.summary.clone()),
            Some(detail_to_store(entry).to_string()),
            entry.standing.as_ref().map(|standing| json!(standing).to_string()),
            Some(operator),
            Some(account),
            Some(user),
            Some(role),
            Some(host),
            Some(version),
        ];
        let unhashed = Self { seq, cells, hash: String::new() };
        Self { hash: unhashed.hash_after(previous), ..unhashed }
    }

    /// A cell that is not text is read as a value that no entry has, so that the row's hash fails.
    pub fn read(row: &SqliteRow) -> Self {
        let cell = |column| {
            row.try_get::<Option<String>, _>(column).unwrap_or_else(|error| Some(error.to_string()))
        };
        Self {
            seq: row.try_get("seq").unwrap_or_default(),
            cells: COLUMNS.map(cell),
            hash: cell("hash").unwrap_or_default(),
        }
    }

    pub async fn insert(&self, connection: &mut SqliteConnection) -> sqlx::Result<()> {
        let mut query = QueryBuilder::new(format!(
            "INSERT INTO journal (seq, hash, {}) VALUES (",
            COLUMNS.join(", ")
        ));
        let mut values = query.separated(", ");
        values.push_bind(self.seq).push_bind(&self.hash);
        self.cells.iter().for_each(|cell| _ = values.push_bind(cell));
        query.push(")").build().execute(connection).await.map(drop)
    }

    pub fn follows(&self, previous: &str) -> bool {
        self.hash == self.hash_after(previous)
    }

    fn hash_after(&self, previous: &str) -> String {
        let seq = self.seq.to_string();
        let mut hasher = Sha256::new();
        for cell in
            [Some(previous), Some(&seq)].into_iter().chain(self.cells.iter().map(Option::as_deref))
        {
            hasher.update(cell.map_or("-".to_owned(), |text| format!("{}:{text}", text.len())));
        }
        hex::encode(hasher.finalize())
    }

    pub fn decode(&self) -> Option<Entry> {
        let [
            at,
            table,
            migration,
            phase,
            event,
            step,
            sql,
            summary,
            detail,
            standing,
            operator,
            account,
            user,
            role,
            host,
            version,
        ] = self.cells.clone();
        let (detail, step_id) = without_step_id(serde_json::from_str(&detail?).ok()?);
        let record = NewEntry {
            table: table?.parse().ok()?,
            migration: migration.map(|id| id.parse()).transpose().ok()?,
            phase: phase?,
            event: serde_json::from_value(event?.into()).ok()?,
            step_id: step_id.or_else(|| step.as_deref().map(released::step)),
            step,
            sql,
            summary: summary?,
            detail,
            standing: standing.map(|text| serde_json::from_str(&text)).transpose().ok()?,
            actor: Actor {
                operator: operator?,
                account: account?,
                user: user?,
                role: role?,
                host: host?,
                version: version?,
            },
        };
        Some(Entry { seq: self.seq, at: at?.parse().ok()?, record, hash: self.hash.clone() })
    }
}

fn detail_to_store(entry: &NewEntry) -> Value {
    let mut detail = entry.detail.clone();
    if let Some(id) = &entry.step_id {
        detail[STEP_ID] = json!(id);
    }
    detail
}

fn without_step_id(mut detail: Value) -> (Value, Option<Id>) {
    let Some(fields) = detail.as_object_mut() else { return (detail, None) };
    let Some(id) = fields.remove(STEP_ID) else { return (detail, None) };
    (if fields.is_empty() { Value::Null } else { detail }, serde_json::from_value(id).ok())
}

/// The SQL condition that a row is of this step. It searches the text, since parsing every `detail`
/// would make `status` several times slower.
pub fn is_of_step(id: &Id) -> String {
    let words = released::words_of_step(id).unwrap_or_default();
    format!(r#"(step NOT NULL AND (step = '{words}' OR instr(detail, '"{STEP_ID}":"{id}"')))"#)
}

/// Reads a line of the catalogue, or gives the number of the entry that it cannot read.
pub fn migration(row: &SqliteRow) -> Result<Migration, i64> {
    let text = |column| row.try_get::<&str, _>(column).ok();
    let read = || {
        Some(Migration {
            id: text("migration")?.parse().ok()?,
            table: text("table_name")?.parse().ok()?,
            standing: serde_json::from_str(text("standing")?).ok()?,
            since: text("at")?.parse().ok()?,
            suspended_at: text("suspended_at").and_then(|at| at.parse().ok()),
            loads_stopped_since: text("loads_stopped_since").and_then(|at| at.parse().ok()),
        })
    };
    read().ok_or_else(|| row.try_get("seq").unwrap_or_default())
}
