use rstest::rstest;
use serde_json::json;
use tempfile::TempDir;

use super::*;

const MIGRATION: Uuid = Uuid::from_u128(7);

fn entry(state: &str) -> NewEntry {
    let text = || "text".to_owned();
    NewEntry {
        table: "d.s.t".parse().unwrap(),
        migration: Some(MIGRATION),
        phase: state.to_owned(),
        event: Event::Transition,
        step: None,
        step_id: None,
        sql: Some("SELECT 'é'".to_owned()),
        summary: text(),
        detail: json!({ "rows": 1 }),
        standing: Some(Standing {
            warnings: Vec::new(),
            amends: None,
            window_ends: None,
            signed_off: false,
            kind: text(),
            state: state.to_owned(),
            halt: Some(Halt::Blocked(text())),
        }),
        actor: Actor {
            operator: text(),
            account: text(),
            user: text(),
            role: text(),
            host: text(),
            version: text(),
        },
    }
}

async fn with_three_entries() -> (TempDir, Ledger) {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(&dir.path().join("new/ledger.db")).await.unwrap();
    for state in ["a", "b", "c"] {
        ledger.append(entry(state)).await.unwrap();
    }
    (dir, ledger)
}

async fn tamper(ledger: &Ledger, sql: &str) {
    assert!(sqlx::raw_sql("DELETE FROM journal").execute(&ledger.pool).await.is_err());
    let sql = format!(
        "DROP TRIGGER journal_is_never_updated; DROP TRIGGER journal_is_never_deleted; {sql}"
    );
    sqlx::raw_sql(&sql).execute(&ledger.pool).await.unwrap();
}

#[tokio::test]
async fn entries_come_back_as_written_and_the_last_gives_the_standing() {
    let (_dir, ledger) = with_three_entries().await;
    let reopened = Ledger::open_existing(ledger.path()).await.unwrap().unwrap();
    let entries = reopened
        .entries(&Filter { migration: Some(MIGRATION), ..Filter::default() })
        .await
        .unwrap();
    assert_eq!(
        entries.iter().map(|entry| entry.record.clone()).collect::<Vec<_>>(),
        ["a", "b", "c"].map(entry)
    );
    assert_eq!(reopened.migrations().await.unwrap()[0].standing.state, "c");
    assert_eq!(
        reopened
            .entries(&Filter { since: Some(entries[1].at), ..Filter::default() })
            .await
            .unwrap()
            .len(),
        2
    );
    assert_eq!(reopened.verify(Some(&entries[1].hash)).await.unwrap().faults, [""; 0]);
}

#[rstest]
#[case("UPDATE journal SET operator = 'another' WHERE seq = 2", "entry 2 was edited")]
#[case("UPDATE journal SET step = '' WHERE seq = 2", "entry 2 was edited")]
#[case("UPDATE journal SET detail = '{' WHERE seq = 3", "entry 3 was edited")]
#[case("DELETE FROM journal WHERE seq = 2", "entry 3 follows entry 1")]
#[case("DELETE FROM journal WHERE seq = 1", "entry 2 follows entry 0")]
#[case(
    "UPDATE journal SET seq = -seq WHERE seq < 3; UPDATE journal SET seq = 3 + seq WHERE seq < 0",
    "entry 1 was edited, moved"
)]
#[tokio::test]
async fn tampering_is_located_and_never_acted_on(#[case] sql: &str, #[case] fault: &str) {
    let (_dir, ledger) = with_three_entries().await;
    tamper(&ledger, sql).await;
    let faults = ledger.verify(None).await.unwrap().faults;
    assert!(faults[0].starts_with(fault), "{faults:?}");
    let entries = ledger.entries(&Filter { migration: Some(MIGRATION), ..Filter::default() }).await;
    assert!(matches!(entries, Err(LedgerError::Tampered { .. })));
}

#[tokio::test]
async fn a_tail_cut_off_with_care_shows_only_against_a_noted_head() {
    let (_dir, ledger) = with_three_entries().await;
    let head = ledger.verify(None).await.unwrap().head;
    tamper(&ledger, "DELETE FROM journal WHERE seq = 3").await;
    assert!(ledger.verify(None).await.unwrap().faults[0].contains("catalogue"));
    sqlx::raw_sql("UPDATE catalogue SET seq = 2").execute(&ledger.pool).await.unwrap();
    assert_eq!(ledger.verify(None).await.unwrap().faults, [""; 0]);
    assert!(ledger.verify(head.as_deref()).await.unwrap().faults[0].contains("cut short"));
}

#[tokio::test]
async fn writers_that_start_at_once_make_one_chain() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("ledger.db");
    let write = async |_| {
        let ledger = Ledger::open(&path).await.unwrap();
        for _ in 0..5 {
            ledger.append(entry("a")).await.unwrap();
        }
    };
    futures::future::join_all((0..4).map(write)).await;
    let found = Ledger::open(&path).await.unwrap().verify(None).await.unwrap();
    assert_eq!((found.entries, found.faults.len()), (20, 0));
}

#[rstest]
#[case("PRAGMA application_id = 0", "another program's database")]
#[case("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1", "newer cutover")]
#[case("DROP TABLE ledger", "corrupt")]
#[tokio::test]
async fn a_file_that_cannot_serve_is_named_and_left_alone(#[case] sql: &str, #[case] cause: &str) {
    let (_dir, ledger) = with_three_entries().await;
    tamper(&ledger, sql).await;
    let before = std::fs::read(ledger.path()).unwrap();
    let error = Ledger::open(ledger.path()).await.err().unwrap();
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!(std::fs::read(ledger.path()).unwrap(), before);
}

#[tokio::test]
async fn a_commit_is_synced_so_that_it_survives_a_power_cut() {
    const EXTRA: i64 = 3;
    let (_dir, ledger) = with_three_entries().await;
    let level = sqlx::query_scalar::<_, i64>("PRAGMA synchronous").fetch_one(&ledger.pool).await;
    assert_eq!(level.unwrap(), EXTRA);
}
