//! Journals written by hand, of a kind that no code here knows.

use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use crate::ledger::{Actor, Event, Filter, Halt, Ledger, NewEntry, Standing};
use crate::record::Record;
use crate::warehouse::{Ident, ObjectName};

pub struct Journal {
    pub ledger: Ledger,
    pub dir: TempDir,
    pub table: ObjectName,
    pub migration: Option<Uuid>,
    /// Goes wherever a user's text can.
    text: String,
    state: String,
}

impl Journal {
    pub async fn started() -> Self {
        Self::started_with("WORDS").await
    }

    pub async fn started_with(text: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = Self {
            ledger: Ledger::open(&dir.path().join("ledger.db")).await.unwrap(),
            dir,
            table: "D.S.T".parse::<ObjectName>().unwrap().sibling(Ident::exact(text)),
            migration: None,
            text: text.to_owned(),
            state: String::new(),
        };
        journal.start().await;
        journal
    }

    pub async fn start(&mut self) {
        let text = self.text.clone();
        self.migration = Some(Uuid::new_v4());
        self.state = "baseline".to_owned();
        let shape = json!({
            "ddl": text,
            "columns": [{ "name": text, "comment": text }, { "name": "ID", "comment": null }],
        });
        let detail = json!({
            "migration": {
                "plan_file": text,
                "plan": format!("kind: glacier # {text}"),
                "baseline": { "rows": 1_234_567, "shape": shape },
            },
            "warnings": [text],
            "facts": [[text, text]],
            "rollback_sql": [{ "step": text, "sql": [text, "DROP TABLE COPY"] }],
            "digest": "d1",
            "approval": text,
        });
        let entry = self.entry(Event::Started, &format!("started for a reason: {text}"), detail);
        self.append(NewEntry { standing: self.standing(None), ..entry }).await;
    }

    fn entry(&self, event: Event, summary: &str, detail: Value) -> NewEntry {
        let text = || self.text.clone();
        NewEntry {
            table: self.table.clone(),
            migration: self.migration,
            phase: self.state.clone(),
            event,
            step: Some(text()),
            step_id: None,
            sql: None,
            summary: summary.to_owned(),
            detail,
            standing: None,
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

    fn standing(&self, halt: Option<Halt>) -> Option<Standing> {
        serde_json::from_value(json!({ "kind": "glacier", "state": self.state, "halt": halt }))
            .unwrap()
    }

    async fn append(&self, entry: NewEntry) {
        self.ledger.append(entry).await.unwrap();
    }

    pub async fn note(&self, event: Event, summary: &str, detail: Value) {
        self.append(self.entry(event, summary, detail)).await;
    }

    pub async fn enter(&mut self, state: &str) {
        let entry = self.entry(Event::Transition, &format!("on to {state}"), Value::Null);
        self.state = state.to_owned();
        self.append(NewEntry { standing: self.standing(None), ..entry }).await;
    }

    pub async fn block(&self, cause: &str) {
        let standing = self.standing(Some(Halt::Blocked(cause.to_owned())));
        self.append(NewEntry { standing, ..self.entry(Event::Stopped, cause, Value::Null) }).await;
    }

    pub async fn resume(&self) {
        let entry = self.entry(Event::Resumed, "resumed", Value::Null);
        self.append(NewEntry { standing: self.standing(None), ..entry }).await;
    }

    pub async fn intend(&self, sql: &str) {
        let entry = self.entry(Event::Intent, &self.text, Value::Null);
        self.append(NewEntry { sql: Some(sql.to_owned()), ..entry }).await;
    }

    pub async fn change(&self, sql: &str, query: &str) {
        self.intend(sql).await;
        let detail = json!({ "result": "done", "query_id": query, "milliseconds": 61_000 });
        self.note(Event::Outcome, "done", detail).await;
    }

    pub async fn check(&self, id: &str, status: &str, evidence: Value) {
        let finding =
            json!({ "id": id, "status": status, "detail": self.text, "evidence": evidence });
        self.note(Event::Check, "checked", finding).await;
    }

    /// Unhealthy if it names a failing check.
    pub async fn sample(&self, failing: Option<&str>) {
        let checks = ["pipe", "refresh"].map(|id| {
            let status = if failing == Some(id) { "failed" } else { "passed" };
            json!({ "id": id, "status": status, "detail": self.text })
        });
        let detail =
            json!({ "healthy": failing.is_none(), "checks": checks, "warnings": [self.text] });
        self.note(Event::Health, "sampled", detail).await;
    }

    /// Everything that can happen between a start and retirement.
    pub async fn live_through_everything(&mut self) {
        let text = self.text.clone();
        self.enter("copy").await;
        self.change(&text, "q-copy").await;
        self.intend("ALTER TABLE COPY").await;
        self.note(Event::Takeover, &text, Value::Null).await;
        self.resume().await;
        let probed = json!({ "result": "not done", "probed": true });
        self.note(Event::Outcome, "no reply was recorded; found not done", probed).await;
        self.note(Event::Captured, "going on unapproved", json!({ "approval": null })).await;
        self.enter("validate").await;
        let days = json!([
            { "day": text, "rows": 5, "legacy_rows": 4, "verdict": "other_keys" },
            { "day": null, "rows": 0, "legacy_rows": 0, "verdict": "equal" },
        ]);
        self.check("legacy", "failed", json!({ "days": days })).await;
        self.block(&text).await;
        let waiver =
            json!({ "check": "legacy", "evidence": text, "risk": text, "covers": { &text: 1 } });
        self.note(Event::Waiver, &text, waiver).await;
        self.resume().await;
        self.check("legacy", "waived", Value::Null).await;
        self.check("metadata", "passed", json!({ "query": text, &text: text })).await;
        self.enter("promote").await;
        self.enter("observe").await;
        self.sample(Some("pipe")).await;
        self.note(Event::Refused, &text, Value::Null).await;
        self.sample(None).await;
        self.note(Event::SignOff, &text, json!({ "sign_off": { "reason": text } })).await;
        self.enter("retiring").await;
        self.note(Event::Captured, "kept", json!({ "kept a stream": text })).await;
        self.enter("retired").await;
    }

    pub async fn record(&self, scope: Filter) -> Record {
        Record::read(&self.ledger, scope, None).await.unwrap()
    }

    pub async fn markdown(&self) -> String {
        self.record(Filter::default()).await.markdown()
    }
}
