//! `apply`, `resume` and `rollback`.

use std::path::PathBuf;

use super::exit::Exit;
use super::globals::{Globals, not_blank};
use super::report::Ending;
use super::retire::with_final_record;
use super::run::{Jobs, Run};
use super::terminal::tell;
use crate::contract::PlanFile;
use crate::controller::{ApplyOptions, Controller, Preview, preview};
use crate::error::Result;
use crate::fleet::read_plans;
use crate::journal::Phase;
use crate::kinds;
use crate::ledger::{Halt, Standing};
use crate::warehouse::list;

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// Plan files, or folders of them
    #[arg(value_name = "PLAN", required = true)]
    plans: Vec<PathBuf>,
    /// Do not ask for the table's name
    #[arg(long)]
    yes: bool,
    /// Run only the SQL that `plan` showed with this digest, and do not ask. Repeat it for several
    /// plans, or give their joint digest
    #[arg(long, value_name = "DIGEST", value_parser = digest)]
    approve: Vec<String>,
    #[arg(long, value_name = "PHASE", value_parser = forward_phase, help = format!("Stop once this phase is finished: {}", routes()))]
    until: Option<Phase>,
    /// Amend a migrated table to its plan, migrate one anew that was rolled back, or make a fresh
    /// Iceberg companion
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// Default: all that were interrupted or blocked, but not those stopped by --until
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    table: String,
    /// Do not ask for the table's name
    #[arg(long)]
    yes: bool,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    reason: Option<String>,
    /// Go on from this copy of the ledger although it is out of date, because the newer one is lost
    #[arg(long)]
    newer_ledger_lost: bool,
}

fn forward_phase(text: &str) -> Result<Phase, String> {
    let phases = kinds::all().0.into_iter().flat_map(|kind| kind.rules.route.phases);
    let found =
        phases.chain(&[Phase::Observe]).find(|phase| phase.name().eq_ignore_ascii_case(text));
    found.copied().ok_or_else(|| format!("expected one of {}", routes()))
}

/// The phases of each kind, in words.
fn routes() -> String {
    let rules = kinds::all().0.into_iter().map(|kind| &kind.rules);
    let routes = rules.map(|rules| format!("{} (for {})", list(rules.route.phases), rules.kind));
    routes.collect::<Vec<_>>().join("; or ")
}

fn digest(text: &str) -> Result<String, &'static str> {
    let bytes = hex::decode(text.trim()).ok().filter(|bytes| bytes.len() == 32);
    bytes.map(hex::encode).ok_or("expected the 64 hexadecimal digits that `plan` prints")
}

pub async fn apply(globals: &Globals, args: ApplyArgs) -> Result<Exit> {
    let files = read_plans(&kinds::all(), &args.plans)?;
    let tables: Vec<_> = files.iter().map(|file| file.plan.table.clone()).collect();
    let run = Run::start(globals).await?;
    let is_confirmed = args.yes
        || !args.approve.is_empty()
        || run.confirm_together(&tables, args.jobs, "This migrates the tables above.")?;
    let approved = each_digest(&run.controller, &files, args.approve).await?;
    let options = ApplyOptions { until: args.until, again: args.again, approved };
    let confirm = run.confirm(is_confirmed);
    run.each(&tables, args.jobs, async |controller, index| {
        let file = &files[index];
        let result = controller.apply(file, options.clone(), &confirm).await;
        Ending { plan: Some(file.origin.clone()), ..result.into() }
    })
    .await
}

/// The digest of each plan, if `given` is the one for all of them together.
async fn each_digest(
    controller: &Controller,
    files: &[PlanFile],
    given: Vec<String>,
) -> Result<Vec<String>> {
    if given.len() != 1 || files.len() == 1 {
        return Ok(given);
    }
    let mut previews = Vec::new();
    for file in files {
        controller.stop.check()?;
        previews.push(
            preview(&controller.kinds, &controller.client, Some(&controller.ledger), file).await?,
        );
    }
    if Preview::joint_digest(&previews).as_ref() != given.first() {
        return Ok(given);
    }
    Ok(previews.into_iter().filter_map(|preview| Some(preview.work?.digest)).collect())
}

pub async fn resume(globals: &Globals, args: ResumeArgs) -> Result<Exit> {
    let run = Run::start(globals).await?;
    let was_cut_short =
        |standing: &Standing| !standing.is_at_rest() && standing.halt != Some(Halt::Until);
    let tables = run.choose(&args.tables, was_cut_short).await?;
    if tables.is_empty() {
        let status = globals.command(&["status"]);
        tell(format!("no migration was interrupted or is blocked; see `{status}`"));
    }
    run.each(&tables, args.jobs, async |controller, index| {
        with_final_record(controller, &tables[index], controller.resume(&tables[index]).await).await
    })
    .await
}

pub async fn rollback(globals: &Globals, args: RollbackArgs) -> Result<Exit> {
    let run = Run::start(globals).await?;
    let (tables, confirm) = ([run.find(&args.table).await?], run.confirm(args.yes));
    run.each(&tables, Jobs::ONE, async |controller, _| {
        let roll_back = async {
            if args.newer_ledger_lost {
                controller.give_up_the_newer_ledger(&tables[0]).await?;
            }
            let latest = controller.ledger.migration(&tables[0]).await?;
            controller.rollback(&tables[0], args.reason.as_deref(), &confirm).await?;
            let line = "  the amendment is rolled back, and the migration before it stands again";
            let lines = latest.and_then(|it| it.standing.amends).map(|_| line.to_owned());
            Ok(Ending { lines: Vec::from_iter(lines), ..Ending::default() })
        };
        roll_back.await.unwrap_or_else(|error| Err(error).into())
    })
    .await
}
