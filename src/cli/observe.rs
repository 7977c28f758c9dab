//! `observe`.

use serde_json::json;

use super::exit::Exit;
use super::globals::Globals;
use super::report::Ending;
use super::run::{Jobs, Run};
use super::status::{Status, to_the_second};
use super::terminal::{Terminal, finding_line, tell};
use crate::controller::{Controller, Observation};
use crate::error::{Error, Result};
use crate::journal::{Check, Phase, StreamLife};
use crate::ledger::Standing;
use crate::warehouse::ObjectName;

#[derive(clap::Args)]
pub struct Args {
    /// Default: all that are in `observe`, and any that is blocked or was left half way
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Sample the retired tables too
    #[arg(long, conflicts_with = "tables")]
    all: bool,
    #[command(flatten)]
    jobs: Jobs,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let run = Run::on(globals, Terminal::showing_findings(false)).await?;
    let is_open = |it: &Standing| match Phase::beyond_the_route(&it.state) {
        Some(Phase::Retired) => args.all,
        phase => phase != Some(Phase::RolledBack),
    };
    let mut tables = Vec::new();
    for table in run.choose(&args.tables, is_open).await? {
        let status = Status::read(globals, &run.controller.ledger, &table).await?;
        let is_harmless =
            |it: &Status| !it.phase.is_some_and(Phase::is_migrated) && it.trouble().is_none();
        match status.filter(|status| args.tables.is_empty() && is_harmless(status)) {
            Some(Status { state, activity, .. }) => {
                tell(format!("{table} is in `{state}` ({activity}), and was not sampled"))
            }
            None => tables.push(table),
        }
    }
    if tables.is_empty() {
        tell(format!("no migration is in `observe`; see `{}`", globals.command(&["status"])));
    }
    run.each(&tables, args.jobs, async |controller, index| {
        let observed = observe(globals, controller, &tables[index]).await;
        observed.unwrap_or_else(|error| Err(error).into())
    })
    .await
}

pub async fn observe(
    globals: &Globals,
    controller: &Controller,
    table: &ObjectName,
) -> Result<Ending> {
    let status = Status::read(globals, &controller.ledger, table).await?;
    if let Some(trouble) = status.and_then(|status| status.trouble()) {
        let fields = [("healthy".to_owned(), json!(false))].into_iter().collect();
        return Ok(Ending { fields, ..Err(Error::refused(trouble)).into() });
    }
    let observation = controller.observe(table).await?;
    let Observation { sample, window_is_over, failing, plan_file } = &observation;
    let standing = controller.ledger.migration(table).await?.map(|migration| migration.standing);
    let standing = standing.filter(|it| it.state == Phase::Observe.name());

    let mut lines: Vec<_> = sample.checks.iter().map(finding_line).collect();
    lines.extend(sample.stream.iter().map(
        |StreamLife { name, stale_after, days_left, reader }| {
            let deadline = to_the_second(*stale_after);
            format!(
                "{days_left} days left before {reader}'s stream {} is stale ({deadline})",
                name.name
            )
        },
    ));
    lines.extend(standing.iter().flat_map(|standing| standing.window_ends).map(|end| {
        let verb = if *window_is_over { "ended" } else { "ends" };
        format!("the observation window {verb} at {}", to_the_second(end))
    }));
    lines.extend(sample.warnings.iter().map(|warning| format!("warning: {warning}")));

    let awaits_sign_off = standing.is_some_and(|it| it.halt.is_none() && !it.signed_off);
    Ok(Ending {
        error: (!failing.is_empty()).then(|| Error::ChecksFailed(failing.clone())),
        lines: lines.into_iter().map(|line| format!("  {line}")).collect(),
        fields: serde_json::from_value(json!(observation))?,
        next: match failing.contains(&Check::SCHEMA) {
            true => Some(globals.command(&["apply", plan_file, "--again"])),
            false => (awaits_sign_off && *window_is_over)
                .then(|| globals.command(&["sign-off", &table.to_string()])),
        },
        ..Ending::default()
    })
}
