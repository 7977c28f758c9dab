//! Planted faults are caught and located, by either method and across two accounts.

use std::sync::Arc;

use rstest::rstest;

use crate::compare::{Method, TableDifference, diff_tables};
use crate::sandbox::Sandbox;
use crate::warehouse::{Client, Ident};

const TABLES: &str = r#"
    CREATE WAREHOUSE W; USE WAREHOUSE W; CREATE DATABASE D; CREATE SCHEMA D.S; USE SCHEMA D.S;
    CREATE TABLE A (K NUMBER, T VARCHAR, F FLOAT, V VARIANT);
    INSERT INTO A SELECT COLUMN1, COLUMN2, COLUMN3::FLOAT, PARSE_JSON(COLUMN4) FROM (VALUES
        (1, 'one', '0.1', '{"a": 1, "b": [2]}'), (2, 'two', 'NaN', 'null'), (NULL, 'nobody', '0', NULL),
        (7, 'a', NULL, '1'), (7, 'a', NULL, '1'), (8, 'b', NULL, '1'));
    INSERT INTO A (K, T) SELECT 100 + SEQ4(), 'filler' FROM TABLE(GENERATOR(ROWCOUNT => 3000));
    CREATE TABLE B CLONE A;"#;

#[derive(Clone, Copy)]
enum Way {
    Digest,
    Exact,
    TwoSessions,
}

async fn diff(change: &str, key: &[&str], way: Way) -> TableDifference {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::open(dir.path()).await.unwrap();
    sandbox.session().run_script(&format!("{TABLES} {change}")).await.unwrap();
    let connect = async || Client::connect(Arc::new(sandbox.session())).await.unwrap();
    let (here, there) = (connect().await, connect().await);
    let (other, method) = match way {
        Way::Digest => (&here, Method::Digest),
        Way::Exact => (&here, Method::Exact),
        Way::TwoSessions => (&there, Method::Digest),
    };
    let key: Vec<_> = key.iter().copied().map(Ident::exact).collect();
    let (a, b) = ("D.S.A".parse().unwrap(), "D.S.B".parse().unwrap());
    diff_tables([(&here, &a), (other, &b)], &key, method).await.unwrap()
}

fn samples(found: &TableDifference) -> Vec<String> {
    let mut samples: Vec<_> =
        found.rows.samples.iter().map(|sample| sample.describe(["A", "B"])).collect();
    samples.sort();
    samples
}

#[rstest]
#[case::one_cell("UPDATE B SET T = 'two ' WHERE K = 2", [1, 1], &["K = '2': T is 'two' in A and 'two ' in B"])]
#[case::swapped_values(
    "UPDATE B SET T = IFF(K = 1, 'two', 'one') WHERE K < 3", [2, 2],
    &["K = '1': T is 'one' in A and 'two' in B", "K = '2': T is 'two' in A and 'one' in B"],
)]
#[case::aab_against_abb(
    "DELETE FROM B WHERE K = 7; INSERT INTO B SELECT DISTINCT * FROM A WHERE K IN (7, 8)", [1, 1],
    &["K = '7': 2 in A and 1 in B", "K = '8': 1 in A and 2 in B"],
)]
#[case::a_row_twice_more("INSERT INTO B SELECT * FROM A WHERE K = 7", [0, 2], &["K = '7': 2 in A and 4 in B"])]
#[case::a_null_key("UPDATE B SET T = NULL WHERE K IS NULL", [1, 1], &["K = NULL: T is 'nobody' in A and NULL in B"])]
#[case::a_missing_row("DELETE FROM B WHERE K = 2500", [1, 0], &["K = '2500': only in A"])]
#[case::json_null_is_not_null("UPDATE B SET V = NULL WHERE K = 2", [1, 1], &["K = '2': V is 'null' in A and NULL in B"])]
#[case::json_text_is_no_number(r#"UPDATE B SET V = PARSE_JSON('"1"') WHERE K = 8"#, [1, 1], &[r#"K = '8': V is '1' in A and '"1"' in B"#])]
#[case::the_next_float(
    "UPDATE B SET F = '0.10000000000000002'::FLOAT WHERE K = 1", [1, 1],
    &["K = '1': F is '0.1' in A and '0.10000000000000002' in B"],
)]
#[tokio::test]
async fn a_planted_fault_is_located(
    #[case] fault: &str,
    #[case] unmatched: [u64; 2],
    #[case] located: &[&str],
    #[values(Way::Digest, Way::Exact, Way::TwoSessions)] way: Way,
) {
    let found = diff(fault, &["K"], way).await;
    assert!(!found.is_equal());
    assert_eq!(found.rows.unmatched, (!matches!(way, Way::TwoSessions)).then_some(unmatched));
    assert_eq!(samples(&found), located);
}

#[rstest]
#[case::nothing("")]
#[case::json_in_another_order(r#"UPDATE B SET V = PARSE_JSON('{"b":[2],"a":1}') WHERE K = 1"#)]
#[case::negative_zero("UPDATE B SET F = '-0'::FLOAT WHERE K IS NULL")]
#[case::another_nan("UPDATE B SET F = -F WHERE K = 2")]
#[case::other_sizes_and_column_order(
    "CREATE OR REPLACE TABLE B AS SELECT V, F, T::VARCHAR(9) AS T, K::NUMBER(9, 2) AS K FROM A"
)]
#[tokio::test]
async fn equal_rows_are_equal(
    #[case] change: &str,
    #[values(Way::Digest, Way::Exact, Way::TwoSessions)] way: Way,
) {
    let found = diff(change, &[], way).await;
    assert!(found.is_equal(), "{:?}", found.rows);
    assert_eq!(found.rows.rows, [3006, 3006]);
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn samples_stay_few_where_every_row_differs(
    #[values(Way::Digest, Way::Exact, Way::TwoSessions)] way: Way,
) {
    let found = diff("UPDATE B SET T = 'other'", &["K"], way).await;
    assert_eq!(found.rows.samples.len(), 5);
    assert!(found.rows.samples.iter().all(|sample| sample.changes[0].column == "T"));
}

#[tokio::test]
async fn one_key_with_thousands_of_rows_is_narrowed_down_without_false_samples() {
    let found = diff("DELETE FROM B WHERE K = 2500", &["T"], Way::TwoSessions).await;
    assert!(!found.is_equal());
    assert!(
        found.rows.samples.iter().all(|sample| sample.counts == [1, 0])
            && found.rows.samples.len() <= 1
    );
}

#[tokio::test]
async fn columns_that_differ_are_named_and_the_rest_compared() {
    let found = diff(
        "CREATE OR REPLACE TABLE B AS SELECT K::VARCHAR AS K, T, F, 1 AS W FROM A",
        &[],
        Way::Digest,
    )
    .await;
    assert!(found.rows.equal && !found.is_equal());
    assert_eq!(
        found.column_faults,
        ["K is NUMBER(38,0) in A and VARCHAR(16777216) in B", "V is only in A", "W is only in B"]
    );
}
