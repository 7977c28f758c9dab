//! The promises in the README, as assertions on a [`World`].

use std::collections::BTreeMap;

use super::world::{World, files_in};
use crate::engine::Replay;
use crate::journal::{Check, Phase};
use crate::kinds::dedup;
use crate::ledger::{Event, Filter};
use crate::rehearse::unproven;

const READERS: [&str; 2] = ["ANALYST", "FINANCE"];

/// P2 and P3, which hold between any two requests.
pub async fn name_is_readable_and_shows_no_key_twice(world: &World) {
    let query = format!(
        "SELECT ORDER_ID FROM {} WHERE _IS_DUPLICATE = FALSE GROUP BY ORDER_ID, _SOURCE_AT_LTZ HAVING COUNT(*) > 1",
        world.table()
    );
    for reader in READERS {
        let twice = world
            .as_role(reader, &query)
            .await
            .unwrap_or_else(|error| panic!("P2: {reader} cannot read: {error}"));
        assert_eq!(twice.lines(), [""; 0], "P3: {reader} sees keys twice");
    }
}

pub const PROOF: [Check; 5] =
    [Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::COLUMNS, Check::DIFFERENCE, dedup::check::ORACLE];

/// Whether the name reads a dynamic table that the latest migration made.
pub async fn readers_are_switched(world: &World) -> bool {
    let Some(table) = world.shown_dynamic_table().await else { return false };
    let ledger = world.ledger().await;
    let latest = ledger.migration(world.table()).await.unwrap().unwrap().id;
    let entries = ledger.entries(&Filter { migration: Some(latest), ..Filter::default() }).await;
    let mut sent = entries.unwrap().into_iter().filter_map(|entry| entry.record.sql);
    sent.any(|sql| sql.starts_with("CREATE") && sql.contains(&format!("DYNAMIC TABLE {table}")))
}

/// P10, which holds between any two requests. An amendment's oracle is the view that it replaces.
pub async fn only_proven_rows_are_shown(world: &World) {
    if readers_are_switched(world).await {
        let amends = world.status().await.unwrap().amends.is_some();
        let oracle =
            |id| if amends && id == dedup::check::ORACLE { Check::CHANGED_ROWS } else { id };
        let lacking = unproven(&world.ledger().await, &world.plan, &PROOF.map(oracle)).await;
        assert_eq!(lacking.unwrap(), [], "P10");
    }
}

/// The staged files, by file name, with their rows.
fn staged(world: &World) -> BTreeMap<String, Vec<csv::StringRecord>> {
    let read = |path: std::path::PathBuf| {
        let rows = csv::Reader::from_path(world.stage_dir().join(&path))
            .unwrap()
            .into_records()
            .map(Result::unwrap)
            .collect();
        (path.file_name().unwrap().to_string_lossy().into_owned(), rows)
    };
    files_in(&world.stage_dir()).into_iter().map(read).collect()
}

/// P1.
pub async fn every_file_is_loaded_once(world: &World) {
    let raw = world.table().with_suffix("_RAW");
    let source = if world.as_role("LOADER", &format!("DESCRIBE TABLE {raw}")).await.is_ok() {
        &raw
    } else {
        world.table()
    };
    let loaded = world
        .lines(&format!(
            "SELECT SPLIT_PART(_FILENAME, '/', -1), COUNT(*) FROM {source} GROUP BY 1 ORDER BY 1"
        ))
        .await;
    let expected: Vec<_> =
        staged(world).iter().map(|(name, rows)| format!("{name}|{}", rows.len())).collect();
    assert_eq!(loaded, expected, "P1: rows per file");
}

/// Readers see, of each key, the row from the last file by name; worked out from the files alone.
pub async fn readers_see_the_latest_rows(world: &World) {
    world.refresh().await;
    let mut latest = BTreeMap::new();
    for row in staged(world).into_values().flatten() {
        let amount = if row[3].is_empty() { "NULL" } else { &row[3] };
        latest.insert(
            (row[0].parse::<u64>().unwrap(), row[1].to_owned()),
            format!("{}|{amount}|false", &row[0]),
        );
    }
    let query = format!(
        "SELECT ORDER_ID, AMOUNT, _IS_DUPLICATE FROM {} ORDER BY ORDER_ID, _SOURCE_AT_LTZ",
        world.table()
    );
    for reader in READERS {
        assert_eq!(
            world.as_role(reader, &query).await.unwrap().lines(),
            latest.values().cloned().collect::<Vec<_>>()
        );
    }
}

/// P4's second half.
pub async fn internals_are_hidden(world: &World) {
    let retired = world.state().await == Some(Phase::Retired);
    let way_back = ["_V1_ORACLE", "_CUTOVER"].iter().filter(|_| !retired);
    for suffix in way_back.chain(&["_RAW"]).chain(world.suffixes()) {
        let query = format!("SELECT 1 FROM {}", world.table().with_suffix(suffix));
        world.as_role("LOADER", &query).await.unwrap();
        for reader in READERS {
            assert!(world.as_role(reader, &query).await.is_err(), "P4: {reader} reads {suffix}");
        }
    }
}

/// P6's second half: the stream still holds every row that V1 has not seen.
pub async fn v1_works(world: &World) {
    world.run_v1().await;
    let keys: std::collections::BTreeSet<_> = staged(world)
        .into_values()
        .flatten()
        .map(|row| (row[0].to_owned(), row[1].to_owned()))
        .collect();
    let query = format!(
        "SELECT COUNT(*), SUM(IFF(_IS_DUPLICATE IS NULL, 1, 0)) FROM {} WHERE _IS_DUPLICATE IS DISTINCT FROM TRUE",
        world.table()
    );
    assert_eq!(
        world.lines(&query).await,
        [format!("{}|0", keys.len())],
        "P6: survivors and unprocessed rows"
    );
}

/// P9.
pub async fn journal_is_whole(world: &World) {
    assert_eq!(world.ledger().await.verify(None).await.unwrap().faults, [""; 0]);
    let mut open = None;
    for entry in world.entries().await {
        match entry.record.event {
            Event::Intent => {
                assert_eq!(open.replace(entry.record.sql), None, "P9: an intent has no outcome")
            }
            Event::Outcome => {
                assert_eq!(open.take(), Some(entry.record.sql), "P9: an outcome has no intent")
            }
            _ => {}
        }
    }
    assert_eq!(open, None, "P9: the last intent has no outcome");
}

pub async fn shown(world: &World, statement: &str, columns: &[&str]) -> Vec<String> {
    let rows = world.sql(statement).await;
    rows.iter()
        .map(|row| {
            columns
                .iter()
                .map(|column| row.optional(column).unwrap_or("-"))
                .collect::<Vec<_>>()
                .join("|")
        })
        .collect()
}

pub async fn grants(world: &World, on: &str) -> Vec<String> {
    let mut grants = shown(
        world,
        &format!("SHOW GRANTS ON {on}"),
        &["privilege", "grantee_name", "grant_option"],
    )
    .await;
    grants.sort();
    grants
}

/// P4's first half: what readers can tell of the name.
pub async fn public_shape(world: &World) -> Vec<String> {
    let table = world.table();
    let objects = world.sql("SHOW OBJECTS IN SCHEMA SHOP.SALES").await;
    let object =
        objects.iter().find(|row| row.optional("name") == Some(table.name.as_str())).unwrap();
    let on = format!("{} {table}", object.text("kind").unwrap());
    let mut shape = shown(world, &format!("DESCRIBE {on}"), &["name", "type", "comment"]).await;
    shape.extend(grants(world, &on).await.into_iter().filter(|grant| !grant.starts_with("INSERT")));
    shape.extend(object.optional("comment").map(str::to_owned));
    shape
}

/// Every definition, state and grant in the schema, without what differs from run to run.
pub async fn definitions(world: &World) -> Vec<String> {
    let mut facts = Vec::new();
    for row in world.sql("SHOW OBJECTS IN SCHEMA SHOP.SALES").await.iter() {
        let name = world.table().sibling(row.ident("name").unwrap());
        let kind = if row.flag("is_dynamic") { "DYNAMIC TABLE" } else { row.text("kind").unwrap() };
        facts.push(format!("{kind} {name}"));
        facts.extend(grants(world, &format!("{kind} {name}")).await);
        let described = if kind == "VIEW" { kind } else { "TABLE" };
        facts.extend(
            shown(
                world,
                &format!("DESCRIBE {described} {name}"),
                &["name", "type", "null?", "default", "comment"],
            )
            .await,
        );
        if kind == "TABLE" {
            facts.extend(
                shown(
                    world,
                    &format!("SHOW PRIMARY KEYS IN TABLE {name}"),
                    &["constraint_name", "column_name", "key_sequence"],
                )
                .await,
            );
        }
    }
    for pipe in shown(world, "SHOW PIPES IN SCHEMA SHOP.SALES", &["name"]).await {
        facts.extend(world.lines(&format!("SELECT GET_DDL('PIPE', '{pipe}')")).await);
        facts.extend(
            shown(world, &format!("SHOW PARAMETERS IN PIPE {pipe}"), &["key", "value"]).await,
        );
        facts.extend(grants(world, &format!("PIPE {pipe}")).await);
    }
    for (what, columns) in [
        ("TABLES", ["name", "change_tracking", "row_timestamp"]),
        ("TASKS", ["name", "state", "definition"]),
        ("STREAMS", ["name", "table_name", "stale"]),
        ("DYNAMIC TABLES", ["name", "scheduling_state", "refresh_mode"]),
    ] {
        facts.extend(shown(world, &format!("SHOW {what} IN SCHEMA SHOP.SALES"), &columns).await);
    }
    facts
        .extend(world.lines("SELECT PROCEDURE_NAME FROM SHOP.INFORMATION_SCHEMA.PROCEDURES").await);
    facts
}

pub async fn task_and_dynamic_table_are_not_both_active(world: &World) {
    let task = shown(
        world,
        "SHOW TASKS LIKE 'ORDERS_DEDUP_TASK' IN SCHEMA SHOP.SALES",
        &["state", "definition"],
    )
    .await;
    let deduplicates = task.iter().any(|it| it.starts_with("started") && !it.contains("REFRESH"));
    let table =
        shown(world, "SHOW DYNAMIC TABLES IN SCHEMA SHOP.SALES", &["scheduling_state"]).await;
    assert!(!deduplicates || table != ["ACTIVE"], "the task and the dynamic table are both active");
}

pub async fn status_and_history_agree_on_stopped_loads(world: &World) {
    let ledger = world.ledger().await;
    let migration = ledger.migration(world.table()).await.unwrap().unwrap();
    let replay = Replay::read(&ledger, migration.id, &world.plan.kind.rules).await.unwrap();
    assert_eq!(migration.loads_stopped_since, replay.loads_stopped_since);
}

/// For a governed estate, between any two requests: whatever `TRAINEE` can read has met each policy
/// once, and the other readers' rows have met none.
pub async fn policies_hold(world: &World, after: &str) {
    let lapses = "STATUS = 'paid' OR NOTE NOT LIKE '#%' OR NOTE LIKE '##%'";
    for suffix in ["", "_RAW", "_V1_ORACLE"].iter().chain(world.suffixes()) {
        let query =
            format!("SELECT NOTE FROM {} WHERE {lapses}", world.table().with_suffix(suffix));
        match world.as_role("TRAINEE", &query).await {
            Ok(rows) => assert_eq!(rows.lines(), [""; 0], "P4: in `{suffix}`, after {after}"),
            Err(error) => assert_ne!(*suffix, "", "P2: {error}, after {after}"),
        }
    }
    for reader in READERS {
        let query = format!("SELECT NOTE FROM {} WHERE STATUS = 'paid'", world.table());
        let notes = world.as_role(reader, &query).await.unwrap().lines();
        assert!(notes.contains(&"said \"thanks\"".to_owned()), "P4: {reader}, after {after}");
    }
}

/// For an estate that is depended on, between any two requests.
pub async fn dependants_can_read(world: &World, after: &str) {
    for (role, object) in [("BI", "AMOUNTS"), ("BI", "TOTALS"), ("AUDIT", "FEED")] {
        let read = world.as_role(role, &format!("SELECT COUNT(*) FROM MART.S.{object}")).await;
        read.unwrap_or_else(|error| panic!("{role} cannot read {object} after {after}: {error}"));
    }
    let shared = shown(world, "SHOW GRANTS TO SHARE PARTNERS", &["privilege", "name"]).await;
    assert!(shared.contains(&format!("SELECT|{}", world.table())), "unshared after {after}");
    let secure =
        shown(world, "SHOW VIEWS LIKE 'ORDERS' IN SCHEMA SHOP.SALES", &["is_secure"]).await;
    assert_ne!(secure, ["false"], "after {after}");
}

/// For an estate that is depended on, once it is at rest. It lets time pass.
pub async fn dependants_work(world: &World) {
    let number = files_in(&world.stage_dir()).len();
    let row = format!("{},2027-02-01T00:00:00Z,placed,1.00,\n", 5000 + number);
    world.stage(&format!("even/orders_20270201_{number:04}.csv"), &row);
    for _ in 0..2 {
        world.pass_minutes(61).await;
        world.sql("SELECT 1").await;
    }
    let totals = "SELECT COUNT(*), SUM(TOTAL) FROM MART.S.TOTALS";
    let of_the_name =
        "SELECT COUNT(DISTINCT ORDER_ID), SUM(AMOUNT) FROM ORDERS WHERE NOT _IS_DUPLICATE";
    assert_eq!(world.lines(totals).await, world.lines(of_the_name).await, "the dynamic table");
    let shown_rows = world.lines("SELECT COUNT(*) FROM ORDERS WHERE NOT _IS_DUPLICATE").await;
    assert_eq!(
        world.lines("SELECT MAX(N) FROM MART.S.REPORTS").await,
        shown_rows,
        "the child task"
    );
    let loaded: usize = staged(world).values().map(Vec::len).sum();
    let fed = world.as_role("AUDIT", "SELECT COUNT(*), COUNT(DISTINCT _ID) FROM MART.S.FEED").await;
    assert_eq!(fed.unwrap().lines(), [format!("{loaded}|{loaded}")], "the stream");
    let runs = "SELECT DISTINCT STATE FROM TABLE(SHOP.INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'FORGET'))
                WHERE STATE <> 'SCHEDULED'";
    assert_eq!(world.lines(runs).await, ["SUCCEEDED"], "the purge");
}
