//! `validate` and `waive`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::exit::Exit;
use super::globals::{Globals, find_table, not_blank};
use super::report::{Ending, waiver_hints};
use super::run::{Jobs, Run};
use super::status::Status;
use super::terminal::{Terminal, finding_line, print, print_json, tell};
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::journal::{Check, Finding, failed};
use crate::kinds;
use crate::warehouse::ObjectName;

#[derive(clap::Args)]
pub struct ValidateArgs {
    #[arg(value_name = "TABLE", required = true)]
    tables: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
pub struct WaiveArgs {
    table: String,
    /// The check whose last finding you accept
    #[arg(long, value_name = "ID", ignore_case = true, value_parser = any_check())]
    check: Check,
    /// What you rely on instead
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    evidence: String,
    /// What could still be wrong
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    risk: String,
}

fn any_check() -> impl TypedValueParser<Value = Check> {
    let checks = kinds::all().checks();
    PossibleValuesParser::new(checks.iter().map(|check| check.id)).try_map(move |id| {
        checks
            .iter()
            .copied()
            .find(|check| check.id.eq_ignore_ascii_case(&id))
            .ok_or("no such check")
    })
}

pub async fn validate(globals: &Globals, args: ValidateArgs) -> Result<Exit> {
    let run = Run::on(globals, Terminal::showing_findings(false)).await?;
    let tables = run.find_all(&args.tables).await?;
    if args.tables.len() == 1 {
        return validate_one(run, &tables[0]).await;
    }
    run.each(&tables, args.jobs, async |controller, index| {
        controller.validate(&tables[index]).await.map_or_else(|error| Err(error).into(), ending)
    })
    .await
}

fn ending(findings: Vec<Finding>) -> Ending {
    Ending {
        error: Some(failed(&findings)).filter(|it| !it.is_empty()).map(Error::ChecksFailed),
        lines: findings.iter().map(|finding| format!("  {}", finding_line(finding))).collect(),
        fields: [("checks".to_owned(), json!(findings))].into_iter().collect(),
        ..Ending::default()
    }
}

/// One table's findings stand alone, and with `--json` they are one object.
async fn validate_one(
    Run { globals, terminal, controller }: Run<'_>,
    table: &ObjectName,
) -> Result<Exit> {
    let findings = controller.validate(table).await;
    terminal.rest();
    let findings = findings?;
    if globals.json {
        print_json(&json!({ "table": table, "checks": findings }));
    } else {
        findings.iter().for_each(|finding| print(finding_line(finding)));
    }
    let failed = failed(&findings);
    tell_next(globals, &controller, table, !failed.is_empty()).await?;
    waiver_hints(globals, &table.to_string(), &failed).iter().for_each(tell);
    Ok(Exit::refused_if(!failed.is_empty()))
}

pub async fn waive(globals: &Globals, args: WaiveArgs) -> Result<Exit> {
    let controller = globals.controller(&Terminal::new()).await?;
    let table = find_table(&args.table, &controller.ledger.migrations().await?)?;
    let waiver = controller.waive(&table, args.check, &args.evidence, &args.risk).await?;
    if globals.json {
        print_json(&waiver);
    } else if waiver.covers.is_empty() && !waiver.check.can_be_skipped() {
        print(format!("`{}` has passed on {table}, so there is nothing to waive", waiver.check));
    } else if waiver.covers.is_empty() {
        print(format!(
            "{} waived `{}` on {table}: it will not be run",
            waiver.operator, waiver.check
        ));
    } else {
        print(format!(
            "{} waived `{}` on {table}, for no more than:",
            waiver.operator, waiver.check
        ));
        waiver.covers.iter().for_each(|(class, count)| print(format!("  {class}: {count}")));
    }
    if waiver.is_of_a_check_that_could_not_run() {
        tell(
            "note: this lets you go on, but `observe` reports a check for as long as it cannot run",
        );
    }
    tell_next(globals, &controller, &table, false).await?;
    Ok(Exit::Done)
}

async fn tell_next(
    globals: &Globals,
    controller: &Controller,
    table: &ObjectName,
    has_failed: bool,
) -> Result<()> {
    if let Some(status) = Status::read(globals, &controller.ledger, table).await? {
        tell(match has_failed {
            true => format!("next: {}", globals.after_mending("the cause", &status.next)),
            false => format!("next: {}", status.next),
        });
    }
    Ok(())
}
