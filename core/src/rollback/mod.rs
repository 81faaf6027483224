//! Taking a table back to a moment, and undoing that.

mod apply;
mod moment;
mod plan;
mod saved;
mod script;
mod undo;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use apply::{log_entry, rollback};
pub use moment::parse_moment;
pub use plan::Plan;
pub use undo::{UndoPlan, plan_undo, undo};

use crate::clock::Timestamp;
use crate::control::{Context, Load, Rollback, RollbackStatus, RunOptions, Settings, UsedTable, filter};
use crate::{Error, Result};

const LONGEST_REASON: usize = 2_000;

/// A rollback as a user asks for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RollbackRequest {
    /// The moment to go back to, such as "2026-03-01 14:30:00 Europe/Amsterdam" or 2026-03-01T13:30:00Z
    #[arg(long, value_name = "MOMENT")]
    pub to: Option<String>,
    /// Go back to just before this load
    #[arg(long, value_name = "ID")]
    pub before_load: Option<i64>,
    /// Why, for the log
    #[arg(long)]
    pub reason: Option<String>,
    /// Go on although removed rows could not be loaded again
    #[arg(long)]
    pub force: bool,
}

impl RollbackRequest {
    async fn moment(&self, context: &Context, table: &UsedTable) -> Result<Timestamp> {
        let mut session = context.session().await?;
        match (&self.to, self.before_load) {
            (Some(text), None) => {
                parse_moment(text, Settings::read(&mut session).await?.zone()?, context.now())
            }
            (None, Some(id)) => {
                let (name, load) =
                    (table.name(), filter("TableId = @P1 AND RowId = @P2").bind(table.id).bind(id));
                match session.find::<Load>(load).await? {
                    None => Err(Error::not_found(format!(
                        "{name} has no load {id}; `tidemark table show {name}` lists its loads"
                    ))),
                    // Repeating the command would otherwise remove the good loads that followed.
                    Some(load) if load.rolled_back_by.is_some() => Err(Error::invalid(format!(
                        "load {id} is already rolled back; name a load that is not, or give --to"
                    ))),
                    Some(load) => Ok(load.etl_date - chrono::Duration::milliseconds(1)),
                }
            }
            _ => Err(Error::invalid(
                "say how far to go back, with either --to MOMENT or --before-load ID (over HTTP, `to` or `beforeLoad`)",
            )),
        }
    }

    /// Changes nothing but the log, which gets every refusal and every dry run.
    pub async fn plan(&self, context: &Context, table: &str, actor: &str, is_dry_run: bool) -> Result<Plan> {
        let mut entry = Rollback {
            process: Uuid::new_v4(),
            table: table.chars().take(300).collect(),
            at: context.now(),
            actor: actor.to_owned(),
            reason: self.reason.as_ref().map(|reason| reason.chars().take(LONGEST_REASON).collect()),
            ..Rollback::default()
        };
        let outcome = self.plan_noting(context, table, is_dry_run, &mut entry).await;
        let entry = match &outcome {
            Ok(_) if !is_dry_run => return outcome,
            Ok(plan) => Rollback { status: RollbackStatus::DryRun, ..plan.fill(entry) },
            Err(error) if error.is_transient() => return outcome,
            Err(error) => {
                Rollback { status: RollbackStatus::Failed, error: Some(error.to_string()), ..entry }
            }
        };
        let duration_ms = (context.now() - entry.at).num_milliseconds();
        context.session().await?.add(&Rollback { duration_ms, ..entry }).await?;
        outcome
    }

    async fn plan_noting(
        &self,
        context: &Context,
        table: &str,
        is_dry_run: bool,
        entry: &mut Rollback,
    ) -> Result<Plan> {
        if self.reason.as_ref().is_some_and(|reason| reason.chars().count() > LONGEST_REASON) {
            return Err(Error::invalid(format!(
                "the reason is over {LONGEST_REASON} characters; shorten it"
            )));
        }
        let table = UsedTable::named(&mut context.session().await?, table).await?;
        (entry.table_id, entry.table) = (Some(table.id), table.name().to_string());
        let moment = *entry.moment.insert(self.moment(context, &table).await?);
        let plan = Plan::make(context, &table, moment).await?;
        if !is_dry_run {
            context.lake()?;
            plan.refuse_unless(self.force)?;
        }
        Ok(plan)
    }

    /// What the run that carries out `plan` needs to know.
    pub fn options(&self, plan: &Plan) -> RunOptions {
        let (moment, reason) = (Some(plan.moment), self.reason.clone());
        RunOptions {
            moment,
            latest_load: plan.latest_load,
            reason,
            force: self.force,
            ..RunOptions::default()
        }
    }
}
