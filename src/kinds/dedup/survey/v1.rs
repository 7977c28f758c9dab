//! Finding V1's task, stream, procedure and pipes, and recording their definitions.

use super::task::Work;
use super::{Names, Survey};
use crate::catalog::{self, Definition, Job, Pipe, PipeStatus, Stream, Users};
use crate::error::{Error, Result};
use crate::files::PipeRecord;
use crate::kinds::dedup::baseline::Shape;
use crate::kinds::dedup::ranking::Ranking;
use crate::kinds::dedup::{cannot_omit, names_of};
use crate::secrets::masked;
use crate::warehouse::{Ident, ObjectName, list};

impl Survey<'_> {
    pub async fn record_v1(&mut self, shape: &mut Shape, users: &Users) -> Result<()> {
        let (named, table) = (&self.plan.dedup.v1, &shape.source.name);
        let flag = &self.plan.dedup.columns.duplicate_flag;
        let streams = users.streams_on(&self.affected(&shape.source));
        let purges = &self.plan.dependants.tasks;
        let deduplicates = |job: &&Job| {
            job.deduplicates(table, flag, &streams) && !purges.contains(&job.task.name)
        };
        let all = users.jobs.iter().map(|job| job.task.name.clone()).collect();
        let likely =
            users.jobs.iter().filter(deduplicates).map(|job| job.task.name.clone()).collect();
        let task = self.pick("task", named.task.clone(), all, likely);
        let job = users.jobs.iter().find(|job| Some(&job.task.name) == task.as_ref());
        match job {
            Some(job) => {
                let record = self.record_task(&job.task, users).await;
                shape.task =
                    self.attempt("v1", &format!("reading the task {}", job.task.name), record)?;
            }
            None if self.has_refused("v1") => {}
            None => self.warn(
                "v1",
                "no task was found that deduplicates the table, so none will be suspended; \
                 if there is one, name it in `v1`",
            ),
        }

        let all: Vec<_> = streams.iter().map(|stream| stream.name.clone()).collect();
        let likely = all
            .iter()
            .filter(|stream| job.is_some_and(|job| job.consumes(stream)))
            .cloned()
            .collect();
        if let Some(stream) = self.pick("stream", named.stream.clone(), all, likely) {
            shape.stream = self.define("STREAM", stream).await?;
        }

        let called = job
            .iter()
            .flat_map(|job| &job.procedures)
            .map(|(name, types)| format!("{name}({types})"))
            .collect();
        let procedure = named.procedure.as_ref().map(ToString::to_string);
        if let Some(procedure) =
            self.pick("procedure", procedure.clone(), procedure.into_iter().collect(), called)
        {
            shape.procedure = self.define("PROCEDURE", procedure).await?;
        }
        Ok(())
    }

    pub fn v1_deletes(&self, shape: &Shape, users: &Users) -> bool {
        let job = shape.task.as_ref().and_then(|task| users.job(&task.name));
        shape.column(&self.plan.dedup.columns.duplicate_flag).is_none()
            && job.is_some_and(|job| Work::of(job, self.plan).removes_rows())
    }

    /// Lists how V1's code ranks rows differently from the plan. Where V1 has deleted its losers,
    /// only its code shows how it chose.
    pub fn compare_with_v1s_code(&mut self, shape: &Shape, users: &Users) -> Vec<String> {
        let (dedup, job) =
            (&self.plan.dedup, shape.task.as_ref().and_then(|it| users.job(&it.name)));
        let Some(v1) = job.and_then(|job| Ranking::of(job, users, &shape.columns)) else {
            let text = "V1 deletes its losers, and its ranking was not found in its code, so nothing can \
                        show that `order_by` keeps the same rows; compare the two yourself";
            self.warn("order_by", text);
            return Vec::new();
        };
        let mut differences = Vec::new();
        if !v1.is_by(&shape.key) {
            differences.push(format!("V1's code partitions by {}", v1.partition));
        }
        if !v1.agrees_with(&dedup.order_by, &dedup.columns, &shape.columns) {
            differences.push(format!("V1's code orders by {}", list(&v1.order)));
        }
        for difference in &differences {
            self.warn(
                "oracle",
                format!("{difference}, and the plan does not, so `oracle` will fail"),
            );
        }
        differences
    }

    /// The one that the plan names, which must be among `all`; or else the only `likely` one.
    fn pick<Name: PartialEq + std::fmt::Display>(
        &mut self,
        what: &str,
        named: Option<Name>,
        all: Vec<Name>,
        mut likely: Vec<Name>,
    ) -> Option<Name> {
        match named {
            Some(name) if all.contains(&name) => return Some(name),
            Some(name) => self.refuse(
                "v1",
                format!("the plan names the {what} {name}, but the table has no such {what}"),
            ),
            None if likely.len() > 1 => self.refuse(
                "v1",
                format!("V1's {what} could be any of {}; name it in `v1.{what}`", list(likely)),
            ),
            None => return likely.pop(),
        }
        None
    }

    async fn define<Name: std::fmt::Display>(
        &mut self,
        kind: &str,
        name: Name,
    ) -> Result<Option<Definition<Name>>> {
        let doing = format!("reading the {} {name}", kind.to_lowercase());
        let read = async {
            Ok::<_, Error>((
                masked(&catalog::ddl(self.client, kind, &name).await?),
                self.grants_on(kind, &name).await?,
            ))
        }
        .await;
        Ok(self.attempt("v1", &doing, read)?.map(|(ddl, grants)| Definition { name, ddl, grants }))
    }

    /// Returns the health of each pipe that it records.
    pub async fn record_pipes(
        &mut self,
        shape: &mut Shape,
        users: &Users,
    ) -> Result<Vec<PipeStatus>> {
        let named = self.plan.dedup.v1.pipes.as_ref();
        let pipes = users.pipes_into(&self.affected(&shape.source));
        for name in
            named.into_iter().flatten().filter(|name| pipes.iter().all(|pipe| pipe.name != **name))
        {
            self.refuse(
                "v1",
                format!("the plan names the pipe {name}, but no such pipe loads the table"),
            );
        }
        let mut health = Vec::new();
        for pipe in
            pipes.into_iter().filter(|pipe| named.is_none_or(|named| named.contains(&pipe.name)))
        {
            let read = self.record_redirectable(pipe, shape).await;
            let Some((record, status)) =
                self.attempt("pipes", &format!("reading the pipe {}", pipe.name), read)?
            else {
                continue;
            };
            self.require_a_running_pipe(&pipe.name, &status);
            shape.pipes.push(record);
            health.push(status);
        }
        Ok(health)
    }

    pub fn require_a_running_pipe(&mut self, name: &ObjectName, status: &PipeStatus) {
        if !status.is_running() {
            let text = format!(
                "the pipe {name} is {}, so files may be owed to it from long ago; get it running first",
                status.execution_state
            );
            self.refuse("pipe_health", text);
        }
    }

    async fn record_redirectable(
        &mut self,
        pipe: &Pipe,
        shape: &Shape,
    ) -> Result<(PipeRecord, PipeStatus)> {
        let (mut record, status) = self.record_pipe(pipe).await?;
        if PipeRecord::is_partly_hidden(&record.ddl) {
            return Err(Error::refused(format!(
                "{} has tags that none of your roles can see, so it could not be made again",
                pipe.name
            )));
        }
        let (raw, aside) = (Names::of(self.plan).raw, &self.plan.dedup.rename_aside);
        let copy = record.copy()?;
        let redirected = copy.redirected(&raw, &names_of(&shape.columns), aside);
        if redirected.ok_or_else(|| cannot_omit(&pipe.name))? == copy {
            return Ok((record.without_credentials(), status));
        }
        let text = format!(
            "the migration recreates {}, which makes it forget the files that it has loaded. They \
             would load a second time if, within 7 days, someone runs `ALTER PIPE ... REFRESH` \
             without `MODIFIED_AFTER`, or, within 14 days, someone stages them again",
            pipe.name
        );
        self.warn("pipes", text);
        record.tags = catalog::pipe_tags(self.client, &pipe.name).await?;
        Ok((record, status))
    }
}

impl Job {
    /// Whether it writes to `table`, and uses its flag or one of the streams on it.
    pub fn deduplicates(&self, table: &ObjectName, flag: &Ident, streams: &[&Stream]) -> bool {
        self.any_code(|code| code.edits(table))
            && (self.any_code(|code| code.mentions_column(flag))
                || streams.iter().any(|stream| self.consumes(&stream.name)))
    }
}
