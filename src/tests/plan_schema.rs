//! The JSON Schema of plans agrees with the parser.

use std::collections::BTreeSet;

use rstest::rstest;
use serde_json::Value;

use crate::kinds;

/// The example plan of the kind that `pointer` is about, as the keys that it has.
fn example(pointer: &str) -> serde_json::Map<String, Value> {
    let text = match pointer.contains("iceberg") {
        true => include_str!("../../plans/customers.yaml"),
        false => include_str!("../../plans/orders.yaml"),
    };
    serde_yaml::from_str(text).unwrap()
}

fn refusal(plan: &Value) -> Option<String> {
    let text = serde_yaml::to_string(plan).unwrap();
    kinds::all().parse_plan("plan", &text).err().map(|error| error.to_string())
}

/// What the parser lists when it meets a word that is like none that it knows.
fn expected_instead_of_nonsense(plan: Value) -> BTreeSet<String> {
    let refusal = refusal(&plan).unwrap();
    let (_, listed) = refusal.split_once("expected `").unwrap();
    listed.split('`').step_by(2).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn schema(pointer: &str) -> Value {
    serde_json::from_str::<Value>(&kinds::all().plan_schema())
        .unwrap()
        .pointer(pointer)
        .unwrap()
        .clone()
}

fn words(pointer: &str) -> BTreeSet<String> {
    serde_json::from_value(schema(pointer)).unwrap()
}

#[rstest]
#[case(None, "/definitions/dedup")]
#[case(None, "/definitions/iceberg")]
#[case(Some("window"), "/properties/window/anyOf/2")]
#[case(Some("read_cost"), "/properties/read_cost")]
#[case(Some("v1"), "/definitions/dedup/properties/v1")]
#[case(Some("columns"), "/definitions/dedup/properties/columns")]
#[case(Some("legacy"), "/definitions/dedup/properties/legacy")]
fn it_has_the_parsers_keys_each_with_a_description(
    #[case] section: Option<&str>,
    #[case] pointer: &str,
) {
    let mut plan = Value::Object(example(pointer));
    match section {
        Some(section) => plan[section] = serde_json::json!({ "zzz": 1 }),
        None => plan["zzz"] = 1.into(),
    }
    let properties = schema(&format!("{pointer}/properties"));
    let keys = BTreeSet::from_iter(properties.as_object().unwrap().keys().cloned());
    assert_eq!(keys, expected_instead_of_nonsense(plan));
    for key in keys {
        let is_common = properties[&key] == true;
        let described =
            if is_common { schema("/properties")[&key].take() } else { properties[&key].clone() };
        assert!(described["description"].is_string(), "{key}");
    }
}

#[rstest]
#[case("kind", "/properties/kind")]
#[case("mechanism", "/definitions/dedup/properties/mechanism")]
#[case("eventual", "/definitions/iceberg/properties/eventual")]
#[case("difference", "/definitions/dedup/properties/difference")]
fn it_offers_the_parsers_keywords(#[case] key: &str, #[case] pointer: &str) {
    let mut plan = Value::Object(example(pointer));
    plan[key] = "zzz".into();
    let offered = words(&format!("{pointer}/anyOf/0/enum"));
    let any_case = schema(&format!("{pointer}/anyOf/1/pattern"));
    let any_case = regex::Regex::new(any_case.as_str().unwrap()).unwrap();
    assert!(offered.iter().all(|word| any_case.is_match(&word.to_uppercase())));
    assert_eq!(offered, expected_instead_of_nonsense(plan));
}

#[rstest]
fn it_requires_the_keys_that_the_parser_does(#[values("dedup", "iceberg")] pointer: &str) {
    let is_needed = |key: &String| {
        let mut plan = example(pointer);
        plan.remove(key);
        refusal(&plan.into()).is_some()
    };
    let needed = example(pointer).into_iter().map(|(key, _)| key).filter(is_needed);
    let required = &words("/required") | &words(&format!("/definitions/{pointer}/required"));
    assert_eq!(required, needed.collect());
}

#[test]
fn the_copy_beside_the_example_plans_is_current() {
    let copy = include_str!("../../plans/plan.schema.json");
    assert!(copy == kinds::all().plan_schema(), "run `cutover schema > plans/plan.schema.json`");
}
