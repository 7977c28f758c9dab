//! `plan`.

use std::path::PathBuf;

use chrono::SubsecRound;
use indicatif::HumanBytes;

use super::exit::Exit;
use super::globals::Globals;
use super::terminal::{Terminal, grid, print, print_json, tell};
use crate::controller::{Preview, preview};
use crate::error::Result;
use crate::fleet::read_plans;
use crate::journal::PlannedStep;
use crate::kinds;
use crate::ledger::Ledger;
use crate::survey::Level;
use crate::warehouse::list;

#[derive(clap::Args)]
pub struct Args {
    /// Plan files, or folders of them
    #[arg(value_name = "PLAN", required = true)]
    plans: Vec<PathBuf>,
    /// Exit 3 if `apply --again` would change anything, and leave the SQL out
    #[arg(long)]
    check: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let kinds = kinds::all();
    let files = read_plans(&kinds, &args.plans)?;
    let client = globals.client(&Terminal::new()).await?;
    let ledger = Ledger::open_existing(&globals.ledger).await?;
    let mut previews = Vec::new();
    for file in &files {
        let preview = preview(&kinds, &client, ledger.as_ref(), file).await?;
        if !globals.json {
            print_verdict(&preview);
        }
        previews.push(preview);
    }
    if globals.json {
        print_json(&previews);
    } else if !args.check {
        previews.iter().for_each(print_work);
    }
    let command = |verb| {
        let paths = args.plans.iter().map(|path| path.to_str().unwrap_or("PLAN"));
        globals.command(&std::iter::once(verb).chain(paths).collect::<Vec<_>>())
    };
    let is_up_to_date = previews.iter().all(|preview| preview.is_up_to_date);
    if args.check {
        if !is_up_to_date {
            tell(format!("next: {}", command("plan")));
        }
        return Ok(Exit::refused_if(!is_up_to_date));
    }
    let digest = match &previews[..] {
        [only] => only.work.as_ref().map(|work| work.digest.clone()),
        several => Preview::joint_digest(several),
    };
    let refused = list(previews.iter().filter(|it| it.is_refused()).map(|it| &it.table));
    for (file, preview) in files.iter().zip(&previews).filter(|_| refused.is_empty()) {
        if preview.work.is_some() && preview.state.is_none() && preview.rehearsed_at.is_none() {
            let rehearse = globals.command(&["rehearse", &file.origin, "--in", "DATABASE.SCHEMA"]);
            tell(format!("to try it first in a scratch schema of this account: {rehearse}"));
        }
    }
    let mut apply = command("apply");
    apply.extend(previews.iter().any(Preview::amends).then_some(" --again"));
    tell(match digest {
        _ if !refused.is_empty() => {
            let obstacle = format!("what is refused above for {refused}");
            format!("next: {}", globals.after_mending(&obstacle, &command("plan")))
        }
        _ if is_up_to_date && previews.iter().all(|it| it.changes.is_some()) => {
            "there is nothing to amend".to_owned()
        }
        Some(digest) => {
            format!("next: {apply}\n  or, once it is reviewed: {apply} --approve {digest}")
        }
        None => format!("next: {apply}"),
    });
    Ok(Exit::refused_if(!refused.is_empty()))
}

fn print_verdict(preview: &Preview) {
    let table = &preview.table;
    print(match (&preview.instead, preview.state) {
        (Some(instead), _) => instead.clone(),
        (_, Some(phase)) if preview.amends() => {
            format!("{table} is in `{phase}`, and differs from its plan:")
        }
        (_, Some(phase)) if preview.changes.is_some() => {
            format!("{table} is in `{phase}`, and is as its plan says.")
        }
        (_, Some(phase)) => {
            format!("{table} is in `{phase}`; this is the plan that it started with.")
        }
        _ if preview.is_refused() => format!("{table} cannot be migrated yet."),
        _ => format!("{table} meets all preconditions."),
    });
    preview.changes.iter().flatten().for_each(|change| print(format!("  {change}")));
    if let Some(at) = preview.rehearsed_at {
        print(format!("Its dress rehearsal passed on {}.", at.trunc_subsecs(0)));
    }
    for note in &preview.preconditions {
        let label = if note.level == Level::Refusal { "refused" } else { "warning" };
        print(format!("{label}: {note}"));
    }
}

fn print_work(Preview { table, work, .. }: &Preview) {
    let Some(work) = work else { return };
    let summary = &work.summary;
    print(format!("\n{table}: {} rows, {}", summary.rows, HumanBytes(summary.bytes)));
    let scans =
        format!("{}, of about {} at most", summary.scans.len(), HumanBytes(work.scanned_bytes));
    for (name, value) in
        summary.facts.iter().chain(&[("scans", scans), ("digest", work.digest.clone())])
    {
        print(format!("  {name:<11} {value}"));
    }
    let scans = summary.scans.iter().map(|scan| {
        vec![
            scan.phase.to_string(),
            scan.table.name.to_string(),
            HumanBytes(scan.bytes).to_string(),
            scan.purpose.clone(),
        ]
    });
    print(format!("\n{}\n", grid(&["PHASE", "SCANS", "UP TO", "FOR"], scans)));
    print_steps("Forward", &work.forward);
    print_steps("Rollback", &work.rollback);
    print_steps("Retirement", &work.retirement);
}

fn print_steps(heading: &str, steps: &[PlannedStep]) {
    print(format!("-- {heading}\n"));
    for PlannedStep { phase, step, sql } in steps {
        print(format!("-- {phase}: {}\n{};\n", step.replace('\n', " "), sql.join(";\n")));
    }
}
