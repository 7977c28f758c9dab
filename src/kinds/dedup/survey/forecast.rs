//! Asking the account, without a change, whether it will take the dynamic table and the views.
//!
//! The objects that those read do not exist yet, so today's table stands in for them.

use super::Survey;
use crate::catalog::{self, Forecast, text};
use crate::error::Result;
use crate::kinds::dedup::mechanism::COMMIT_TIME;
use crate::kinds::dedup::steps::name::ViewSource;
use crate::kinds::dedup::{Baseline, Dedup, Migration};
use crate::warehouse::{SqlError, WarehouseError};

const WINNERS: &str = "CUTOVER_FORECAST";

impl Survey<'_> {
    /// Runs as the owner alone. It asks nothing of a plan that has been refused already.
    pub async fn forecast(&mut self, baseline: &Baseline) -> Result<()> {
        if self.is_refused_for_good() {
            return Ok(());
        }
        let migration = Dedup::unstarted(self.plan, baseline.clone())?;
        self.forecast_refreshes(&migration).await?;
        self.compile_the_views(&migration).await
    }

    async fn forecast_refreshes(&mut self, migration: &Migration) -> Result<()> {
        let create = migration.on_todays_table(&migration.create_dynamic_table());
        let mut answer = catalog::forecast(self.client, &create).await;
        // An account that answers for a full refresh has refused the query, and not the question.
        if let Err(WarehouseError::Sql(refusal)) = &answer {
            let in_full = create.replacen("REFRESH_MODE = INCREMENTAL", "REFRESH_MODE = FULL", 1);
            if let Ok(Some(forecast)) = catalog::forecast(self.client, &in_full).await {
                let refresh_mode_reason = Some(refusal.message.replace('\n', " "));
                answer = Ok(Some(Forecast { refresh_mode_reason, ..forecast }));
            }
        }
        let doubt = match answer {
            Ok(Some(forecast)) => {
                objection(forecast).into_iter().for_each(|text| self.refuse("refresh", text));
                return Ok(());
            }
            Ok(None) => "its answer does not say".to_owned(),
            Err(error @ WarehouseError::Sql(_)) => error.without_values(),
            Err(error) => return Err(error.into()),
        };
        let text = format!(
            "the account cannot say whether the dynamic table will refresh incrementally ({doubt}); \
             `rehearse --in` finds out"
        );
        self.warn("refresh", text);
        Ok(())
    }

    async fn compile_the_views(&mut self, migration: &Migration) -> Result<()> {
        let stored = migration.mechanism().dynamic_table_query(migration);
        let dynamic_table = migration.names.dynamic_table.to_string();
        let first = if migration.is_amended() { ViewSource::Winners } else { ViewSource::Raw };
        let [interim, finished] = [first, ViewSource::Winners].map(|source| {
            text::substitute(&migration.view_query(source), |token| match token {
                name if name == dynamic_table => Some(WINNERS.to_owned()),
                column => stand_in_for_commit_times(column),
            })
        });
        let query = format!(
            "EXPLAIN WITH {WINNERS} AS (\n{stored}\n)\n\
             SELECT * FROM (\n{interim}\n) UNION ALL SELECT * FROM (\n{finished}\n)"
        );
        match self.client.read(&migration.on_todays_table(&query)).await {
            Ok(_) => {}
            Err(WarehouseError::Sql(error)) if does_not_compile(&error) => {
                self.refuse("views", format!("the new views do not compile: {}", error.message));
            }
            Err(error @ WarehouseError::Sql(_)) => {
                let doubt = error.without_values();
                self.warn(
                    "views",
                    format!("the account cannot say whether they compile ({doubt})"),
                );
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Migration {
    /// `sql` with the table as it is now in place of the raw table and the history table.
    fn on_todays_table(&self, sql: &str) -> String {
        let shape = &self.baseline.shape;
        let (raw, source) = (self.names.raw.to_string(), shape.source.name.to_string());
        let (history, mut today) = if self.is_amended() {
            (format!("(SELECT {} FROM {raw})", self.stored_values()), Vec::new())
        } else {
            let renames = self.aside_renames().into_iter();
            (
                source.clone(),
                Vec::from_iter(renames.map(|(own, aside)| (aside.to_string(), own.to_string()))),
            )
        };
        today.extend(self.names.history.iter().map(|table| (table.to_string(), history.clone())));
        today.push((raw, source));
        text::substitute(sql, |token| match today.iter().find(|(later, _)| later == token) {
            Some((_, now)) => Some(now.clone()),
            None => stand_in_for_commit_times(token).filter(|_| !shape.row_timestamps),
        })
    }
}

fn stand_in_for_commit_times(column: &str) -> Option<String> {
    column.ends_with(COMMIT_TIME).then(|| "CAST(NULL AS TIMESTAMP_LTZ)".to_owned())
}

fn objection(forecast: Forecast) -> Option<String> {
    let is_incremental = forecast.refresh_mode.is_none_or(|mode| mode == "INCREMENTAL");
    let (fate, reason) = match (forecast.is_expect_failure, is_incremental) {
        (true, _) => ("fail to refresh", forecast.expect_failure_reason),
        (_, false) => ("not refresh incrementally", forecast.refresh_mode_reason),
        _ => return None,
    };
    Some(format!(
        "the account says that the dynamic table would {fate} ({}); simplify `key` or `order_by`, or choose \
         another `mechanism`",
        reason.as_deref().unwrap_or("it gives no reason")
    ))
}

/// SQLSTATE class 42 is for a statement that is wrong. 42501 only says that a privilege is missing.
fn does_not_compile(error: &SqlError) -> bool {
    error.sql_state.starts_with("42") && error.sql_state != "42501"
}
