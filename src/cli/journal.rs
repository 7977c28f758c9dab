//! `journal`.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use serde_json::{Value, json};

use super::exit::Exit;
use super::globals::{Globals, find_among};
use super::status::to_the_second;
use super::terminal::{print, print_json, tell};
use crate::error::{Error, Result};
use crate::journal::{Detail, Outcome};
use crate::ledger::{Entry, Event, Filter, Ledger, LedgerError, Verification};
use crate::record::Record;
use crate::warehouse::ObjectName;

#[derive(clap::Args)]
pub struct Args {
    /// Default: every table in the ledger
    table: Option<String>,
    /// From the start of this day (UTC), or from this RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = |text: &str| moment(text, NaiveTime::MIN))]
    since: Option<DateTime<Utc>>,
    /// Through the end of this day (UTC), or up to this RFC 3339 time
    #[arg(long, value_name = "DATE", value_parser = |text: &str| moment(text, NaiveTime::MIN - chrono::TimeDelta::nanoseconds(1)))]
    until: Option<DateTime<Utc>>,
    /// `markdown` and `html` give a document for an auditor, and exit 3 if the chain is broken
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Check the whole journal's hash chain instead of printing entries
    #[arg(long)]
    verify: bool,
    /// A head hash noted earlier, which must still be in the chain
    #[arg(long, value_name = "HASH", requires = "verify")]
    head: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

fn moment(text: &str, time_of_a_bare_day: NaiveTime) -> Result<DateTime<Utc>, &'static str> {
    let day = text.parse::<NaiveDate>().map(|day| day.and_time(time_of_a_bare_day).and_utc());
    day.or_else(|_| text.parse())
        .map_err(|_| "expected a day such as 2027-01-09, or a time such as 2027-01-09T22:00:00Z")
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    if args.verify {
        refuse_an_empty_ledger(globals).await?;
    }
    let ledger = globals.existing_ledger().await?;
    let as_json = globals.json || args.format == Format::Json;
    let is_document = matches!(args.format, Format::Markdown | Format::Html);
    if args.verify && !is_document {
        return verify(&ledger, args.head.as_deref(), as_json).await;
    }
    let table = table(&ledger, args.table.as_deref()).await?;
    let scope = Filter { table, migration: None, since: args.since, until: args.until };
    if is_document {
        let record = Record::read(&ledger, scope, args.head.as_deref()).await?;
        return Ok(print_record(&record, args.format, as_json));
    }
    let entries = ledger.entries_to_show(&scope).await?;
    if as_json {
        print_json(&entries);
    } else if entries.is_empty() {
        tell("no entry matches");
    } else {
        print_text(&entries);
    }
    Ok(Exit::Done)
}

/// A chain of no entries has no broken link, but a failed copy looks just the same.
async fn refuse_an_empty_ledger(globals: &Globals) -> Result<()> {
    let is_empty = match Ledger::open_existing(&globals.ledger).await? {
        Some(ledger) => ledger.is_empty().await?,
        None => globals.ledger.exists(),
    };
    if !is_empty {
        return Ok(());
    }
    Err(Error::refused(format!(
        "the ledger {} is empty, so nothing was verified",
        globals.ledger.display()
    ))
    .with_hint("check --ledger, or restore it from a copy"))
}

/// A full name needs no catalogue, so it serves even where that has been tampered with.
async fn table(ledger: &Ledger, text: Option<&str>) -> Result<Option<ObjectName>> {
    let Some(text) = text else { return Ok(None) };
    if let Ok(name) = text.parse() {
        return Ok(Some(name));
    }
    match ledger.migrations().await {
        Err(error @ LedgerError::Tampered { .. }) => Err(Error::refused(format!(
            "{error}. To read it as it is, give the table as DATABASE.SCHEMA.NAME"
        ))),
        migrations => {
            let mut known = BTreeSet::from_iter(ledger.loaded_tables().await?);
            known.extend(migrations?.into_iter().map(|migration| migration.table));
            find_among(text, &known).map(Some)
        }
    }
}

fn print_record(record: &Record, format: Format, as_json: bool) -> Exit {
    let (format, document) = match format {
        Format::Html => ("html", record.html()),
        _ => ("markdown", record.markdown()),
    };
    if as_json {
        let mut answer = chain_as_json(&record.chain);
        answer["format"] = format.into();
        answer["document"] = document.into();
        print_json(&answer);
    } else {
        print(document);
    }
    let is_broken = !record.chain.faults.is_empty();
    if is_broken {
        tell(tampering(&record.chain));
    }
    Exit::refused_if(is_broken)
}

async fn verify(ledger: &Ledger, head: Option<&str>, as_json: bool) -> Result<Exit> {
    let found = ledger.verify(head).await?;
    let intact = found.faults.is_empty();
    if as_json {
        print_json(&chain_as_json(&found));
    } else if intact {
        print(format!(
            "the journal is intact: {} entries, head {}",
            found.entries,
            found.head.as_deref().unwrap_or("none")
        ));
    } else {
        print(tampering(&found));
    }
    Ok(Exit::refused_if(!intact))
}

fn chain_as_json(Verification { entries, head, faults }: &Verification) -> Value {
    json!({ "intact": faults.is_empty(), "entries": entries, "head": head, "faults": faults })
}

fn tampering(chain: &Verification) -> String {
    let faults = chain.faults.join("\n  ");
    format!("the journal has been tampered with; do not run from this ledger:\n  {faults}")
}

/// A heading says who acted on what, whenever that changes.
fn print_text(entries: &[Entry]) {
    let mut heading = String::new();
    for Entry { seq, at, record, .. } in entries {
        let actor = &record.actor;
        let login = match actor.account.as_str() {
            "" => String::new(),
            account => format!(", as {} with role {} in {account}", actor.user, actor.role),
        };
        let signature = format!(
            "{}: {} on {}{login}, cutover {}",
            record.table, actor.operator, actor.host, actor.version
        );
        if signature != heading {
            print(format!(
                "{}{}",
                if heading.is_empty() { "" } else { "\n" },
                signature.replace('\n', " ")
            ));
            heading = signature;
        }
        let mut text = record.summary.clone();
        match (record.event, &record.sql) {
            (Event::Intent, Some(sql)) => text += &format!("\n{sql}"),
            (Event::Outcome, _) => {
                if let Ok(Outcome { query_id: Some(query), milliseconds: Some(took), .. }) =
                    Outcome::of(record)
                {
                    text += &format!(" ({took} ms, query {query})")
                }
            }
            _ => {}
        }
        let event = record.event.to_string();
        // Indented, so that nobody's text can pass for an entry.
        print(format!(
            "{seq:>5}  {}  {:<12} {event:<10} {}",
            to_the_second(*at),
            record.phase,
            text.replace('\n', "\n         ")
        ));
    }
}
