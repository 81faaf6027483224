//! What the command line, the API and the page share: the connections, and the requests for runs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tidemark_core::archive::Selection;
use tidemark_core::clock::{Clock, SystemClock};
use tidemark_core::control::{Context, RunKind, RunOptions, Setting, SettingValue, Settings, UsedTable};
use tidemark_core::credential::Identity;
use tidemark_core::model::parse_word;
use tidemark_core::rollback::{self, Plan, RollbackRequest};
use tidemark_core::run::{NewRun, ResourceManager, Tiers};
use tidemark_core::warehouse::{self, DriverOptions, Warehouse};
use tidemark_core::{Error, Result, lake};

/// Values from the environment are never echoed in the help: they may hold a password or a SAS.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Connections")]
pub struct Connections {
    /// An ADO.NET connection string, or the path of a SQLite file
    #[arg(long, global = true, env = "TIDEMARK_WAREHOUSE", hide_env_values = true)]
    pub warehouse: Option<String>,
    /// A folder, adls://…, abfss://… or a container URL
    #[arg(long, global = true, env = "TIDEMARK_LAKE", hide_env_values = true)]
    pub lake: Option<String>,
    /// Where Entra tokens come from: managed-identity or azure-cli
    #[arg(long, global = true, env = "TIDEMARK_CREDENTIAL", value_name = "KIND")]
    pub credential: Option<String>,
    /// Of a user-assigned managed identity
    #[arg(long, global = true, env = "TIDEMARK_CLIENT_ID", value_name = "GUID")]
    pub client_id: Option<String>,
    /// The database's Azure resource id, for changing its tier
    #[arg(long, global = true, env = "TIDEMARK_DATABASE_ID", value_name = "ID")]
    pub database_id: Option<String>,
    /// For clouds other than Azure's public one
    #[arg(long, global = true, hide = true, env = "TIDEMARK_RESOURCE_MANAGER")]
    pub resource_manager: Option<String>,
}

/// An app setting that is empty counts as not set.
pub fn present(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Connections {
    pub fn identity(&self) -> Result<Identity> {
        let kind = present(&self.credential).map(|word| parse_word("a credential", word)).transpose()?;
        Ok(Identity { kind, client_id: present(&self.client_id).map(str::to_owned) })
    }

    /// Connects to nothing yet. `create` lets a SQLite file come into being.
    pub fn context_at(&self, clock: Arc<dyn Clock>, create: bool) -> Result<Arc<Context>> {
        let address = present(&self.warehouse).ok_or_else(|| {
            Error::invalid("no warehouse is given; pass --warehouse or set TIDEMARK_WAREHOUSE")
        })?;
        let identity = self.identity()?;
        let lake = present(&self.lake).map(|location| lake::open(location, &identity)).transpose()?;
        let driver = warehouse::driver(address, DriverOptions { identity, lake: lake.clone(), create })?;
        Ok(Context::new(Warehouse::new(driver), lake, clock))
    }

    pub fn context(&self) -> Result<Arc<Context>> {
        self.context_at(Arc::new(SystemClock), false)
    }

    pub fn tiers(&self) -> Result<Option<Arc<dyn Tiers>>> {
        let Some(id) = present(&self.database_id) else { return Ok(None) };
        let endpoint = present(&self.resource_manager).unwrap_or("https://management.azure.com");
        Ok(Some(Arc::new(ResourceManager::new(
            endpoint,
            id,
            self.identity()?.credential("changing the tier")?,
        )?)))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ArchiveRequest {
    /// Only the tables of this source
    #[arg(long)]
    pub source: Option<String>,
    /// Only the tables in this schema
    #[arg(long)]
    pub schema: Option<String>,
    /// Only this table
    #[arg(long)]
    pub table: Option<String>,
    /// The tier to run at [default: Current]
    #[arg(long, value_name = "TIER")]
    pub running_tier: Option<String>,
    /// The tier to end at [default: Previous]
    #[arg(long, value_name = "TIER")]
    pub revert_to_tier: Option<String>,
    /// Delete nothing, even if the purge is on
    #[arg(long)]
    pub copy_only: bool,
}

impl ArchiveRequest {
    pub fn selection(&self) -> Selection {
        Selection { source: self.source.clone(), schema: self.schema.clone(), table: self.table.clone() }
    }

    pub async fn run(&self, context: &Context) -> Result<NewRun> {
        let (running_tier, revert_to_tier) = (self.running_tier.clone(), self.revert_to_tier.clone());
        Ok(NewRun {
            kind: RunKind::Archive,
            tables: self.selection().tables(&mut context.session().await?).await?,
            options: RunOptions {
                copy_only: self.copy_only,
                running_tier,
                revert_to_tier,
                ..RunOptions::default()
            },
        })
    }
}

pub async fn table(context: &Context, name: &str) -> Result<UsedTable> {
    UsedTable::named(&mut context.session().await?, name).await
}

/// A run on one table.
pub async fn table_run(
    context: &Context,
    kind: RunKind,
    name: &str,
    mut options: RunOptions,
) -> Result<NewRun> {
    let table = table(context, name).await?;
    if kind == RunKind::Undo {
        options.rollback = options.rollback.or(Some(rollback::plan_undo(context, &table).await?.rollback));
    }
    Ok(NewRun { kind, tables: vec![table], options })
}

pub async fn rollback_run(context: &Context, request: &RollbackRequest, plan: &Plan) -> Result<NewRun> {
    table_run(context, RunKind::Rollback, &plan.table, request.options(plan)).await
}

pub async fn settings(context: &Context) -> Result<Vec<SettingValue>> {
    Ok(Settings::read(&mut context.session().await?).await?.list())
}

pub async fn set_setting(context: &Context, name: &str, value: &str, actor: &str) -> Result<SettingValue> {
    let (setting, mut session) = (Setting::named(name)?, context.transaction().await?);
    let row = Settings::write(&mut session, setting, value, actor, context.now()).await?;
    session.commit().await.map(|()| row)
}
