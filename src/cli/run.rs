//! One command's work on one or more tables: their sessions, their progress and how each ended.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;

use super::board::Board;
use super::exit::Exit;
use super::globals::{Globals, find_table};
use super::report::{Ending, Report};
use super::terminal::{Terminal, print_json, tell};
use crate::controller::{Controller, require_same_account};
use crate::error::{Error, Result};
use crate::fleet;
use crate::ledger::{Migration, Standing};
use crate::steps::claimed_tables;
use crate::warehouse::ObjectName;

#[derive(Clone, Copy, clap::Args)]
pub struct Jobs {
    /// How many tables to work on at once, each in a session of its own
    #[arg(long = "jobs", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub count: u8,
}

impl Jobs {
    pub const ONE: Self = Self { count: 1 };
}

pub struct Run<'a> {
    pub globals: &'a Globals,
    pub terminal: Arc<Terminal>,
    pub controller: Controller,
}

impl<'a> Run<'a> {
    pub async fn start(globals: &'a Globals) -> Result<Self> {
        Self::on(globals, Terminal::new()).await
    }

    pub async fn on(globals: &'a Globals, terminal: Arc<Terminal>) -> Result<Self> {
        Ok(Self { globals, controller: globals.controller(&terminal).await?, terminal })
    }

    pub fn confirm(&self, yes: bool) -> impl Fn(&ObjectName, &str) -> Result<()> + Sync + use<> {
        let terminal = self.terminal.clone();
        move |table, what| if yes { Ok(()) } else { terminal.confirm(table, what) }
    }

    /// Asks once for tables that will run at once. False if each is to ask for itself.
    pub fn confirm_together(&self, tables: &[ObjectName], jobs: Jobs, what: &str) -> Result<bool> {
        match jobs.count > 1 && tables.len() > 1 {
            true => self.terminal.confirm_all(tables, what).map(|()| true),
            false => Ok(false),
        }
    }

    pub async fn find(&self, name: &str) -> Result<ObjectName> {
        find_table(name, &self.controller.ledger.migrations().await?)
    }

    /// The tables named, each once.
    pub async fn find_all(&self, names: &[String]) -> Result<Vec<ObjectName>> {
        let (known, mut tables) = (self.controller.ledger.migrations().await?, Vec::new());
        for name in names {
            tables.extend(Some(find_table(name, &known)?).filter(|it| !tables.contains(it)));
        }
        Ok(tables)
    }

    /// The tables named or, if none is, all those whose standing is `wanted`.
    pub async fn choose(
        &self,
        names: &[String],
        wanted: impl Fn(&Standing) -> bool,
    ) -> Result<Vec<ObjectName>> {
        let Controller { client, ledger, .. } = &self.controller;
        if !names.is_empty() {
            return self.find_all(names).await;
        }
        let known = ledger.migrations().await?;
        require_same_account(client, ledger).await?;
        // "Nothing to do" would be false comfort if the ledger is lost.
        let claims = if known.is_empty() { claimed_tables(client).await? } else { Vec::new() };
        if !claims.is_empty() {
            return Err(Error::Unidentified(claims));
        }
        let chosen = known.into_iter().filter(|migration| wanted(&migration.standing));
        Ok(chosen.map(|Migration { table, .. }| table).collect())
    }

    /// Does `work` for each table, given by its index. One's failure stops no other.
    pub async fn each(
        self,
        tables: &[ObjectName],
        mut jobs: Jobs,
        work: impl AsyncFn(&Controller, usize) -> Ending,
    ) -> Result<Exit> {
        let Self { globals, terminal, mut controller } = self;
        let board = Board::on(&terminal);
        if tables.len() > 1 {
            controller.monitor = board.clone();
        }
        if jobs.count > 1 && controller.client.warehouse().another_needs_a_prompt().await {
            terminal.line(
                "warning: the account would have you sign in again for each session, so the tables \
                 take turns in this one; to run them at once, set ALLOW_ID_TOKEN or \
                 ALLOW_CLIENT_MFA_CACHING on the account, or use a key pair",
            );
            jobs = Jobs::ONE;
        }
        let lanes = match jobs.count {
            1 => vec![(0..tables.len()).collect()],
            _ => fleet::lanes(&controller.client, tables).await?,
        };
        let others = (1..lanes.len().min(jobs.count.into()))
            .map(|_| globals.controller_beside(&controller, &terminal));
        let mut controllers = try_join_all(others).await?;
        controllers.push(controller);

        let ended = RefCell::new(BTreeMap::new());
        fleet::drive(&controllers, lanes, async |controller, index| {
            let (table, ending) = (&tables[index], work(controller, index).await);
            let report = Report::of(globals, &controller.ledger, table, ending).await;
            board.remove(table);
            terminal.rest();
            terminal.lines.suspend(|| report.show(tables.len() == 1));
            ended.borrow_mut().insert(index, (report.exit(), report.into_json()));
        })
        .await;

        let (exits, reports): (Vec<_>, Vec<_>) = ended.into_inner().into_values().unzip();
        let (done, unstarted) =
            (exits.iter().filter(|exit| **exit == Exit::Done).count(), tables.len() - exits.len());
        if globals.json {
            print_json(&reports);
        }
        if tables.len() > 1 {
            let (stopped, status) = (exits.len() - done, globals.command(&["status"]));
            tell(format!("{done} done, {stopped} failed, {unstarted} not started; see `{status}`"));
        }
        let least = if unstarted > 0 { Exit::Error } else { Exit::Done };
        Ok(exits.into_iter().fold(least, Exit::max))
    }
}
