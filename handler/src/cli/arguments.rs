use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tidemark_core::rollback::RollbackRequest;
use tidemark_core::tables::TableChange;

use crate::app::{ArchiveRequest, Connections};
use crate::{api, host};

/// Archives old rows of an SCD2 warehouse to Parquet, and rolls tables back to a moment
#[derive(Parser)]
#[command(name = "tidemark", version, after_help = "Exit status: 0 done, 1 failed, 2 bad input.")]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Log each step to stderr
    #[arg(long, global = true, display_order = 100)]
    pub verbose: bool,
    #[command(flatten)]
    pub connections: Connections,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play the whole story on SQLite and a folder
    Demo {
        /// Where to put them [default: a new temporary folder]
        directory: Option<PathBuf>,
    },
    /// Find history tables and estimate what archiving would save; changes nothing
    Plan(PlanArguments),
    /// Create Tidemark's control tables
    Init(InitArguments),
    /// Add, change, list and remove tables
    #[command(subcommand)]
    Table(TableCommand),
    /// All tables and settings as one TOML file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Read and change settings
    #[command(subcommand)]
    Setting(SettingCommand),
    /// Copy old rows to the lake and, if the purge is on, delete them
    Archive {
        #[command(flatten)]
        request: ArchiveRequest,
        /// Only count what would move
        #[arg(long)]
        dry_run: bool,
    },
    /// Merge a table's STAGE into its history
    Load {
        table: String,
        /// Let an empty STAGE close or erase every row
        #[arg(long)]
        allow_empty: bool,
    },
    /// Take a table back to a moment, watermark included
    Rollback {
        table: String,
        #[command(flatten)]
        request: RollbackRequest,
        /// Only show the plan and its script
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Reverse a table's latest rollback
    Undo {
        table: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Bring a table's purged rows back from the lake
    Restore {
        table: String,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Let loads bring back rows that earlier purges blocked
    Unblock { table: String },
    /// Read every file back, and name missing, damaged and unknown ones
    Verify {
        table: Option<String>,
        /// Bring back needed files that lie in retired/
        #[arg(long)]
        repair: bool,
    },
    /// Run the health checks
    Check,
    /// List the latest runs, or show one
    Status { run: Option<String> },
    /// Run a run's failed tables again
    Retry { run: String },
    /// Stop a run at its next file
    Cancel { run: String },
    /// Say which database the lake belongs to
    #[command(subcommand)]
    Lake(LakeCommand),
    /// Run SQL on the warehouse and print its last result
    Query {
        #[arg(allow_hyphen_values = true)]
        sql: String,
    },
    /// Offer the API and the web page
    Serve(api::ServeArguments),
    /// Print a shell's completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Run as an Azure Functions custom handler
    #[command(hide = true)]
    Host(host::HostArguments),
}

#[derive(Args)]
pub struct PlanArguments {
    /// How long ended versions would stay live
    #[arg(long, default_value = "2y")]
    pub retention: String,
    /// What a gigabyte in the database costs you a month
    #[arg(long, default_value_t = 0.115, value_name = "PRICE")]
    pub sql_price: f64,
    /// What a gigabyte in the lake costs you a month
    #[arg(long, default_value_t = 0.02, value_name = "PRICE")]
    pub lake_price: f64,
    /// Write the proposal as a new file for `config apply`
    #[arg(long, value_name = "FILE")]
    pub write: Option<PathBuf>,
}

#[derive(Args)]
pub struct InitArguments {
    /// Only print the T-SQL and the grants, for a DBA to review
    #[arg(long)]
    pub script: bool,
    /// The database user that the grants are for
    #[arg(long, requires = "script", default_value = "tidemark")]
    pub user: String,
    /// The schemas of your history and STAGE tables
    #[arg(long, requires = "script", value_delimiter = ',', default_value = "ODS,STAGE")]
    pub schemas: Vec<String>,
    /// The ArchiveLakeLocation, to add the views' credential and data source
    #[arg(long, requires = "script", value_name = "adls://…")]
    pub lake_location: Option<String>,
}

#[derive(Subcommand)]
pub enum TableCommand {
    /// Adopt a history table, or create it from its STAGE table
    Add {
        table: String,
        #[command(flatten)]
        change: Box<TableChange>,
    },
    /// Change a table's options; an empty value clears one
    Set {
        table: String,
        #[command(flatten)]
        change: Box<TableChange>,
    },
    /// List the tables, with their live and archived rows
    List,
    /// Show a table's options, purge memory and latest loads
    Show { table: String },
    /// Stop looking after a table; its rows stay
    Remove { table: String },
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print the file
    Export,
    /// Show the differences and apply them, all or nothing
    Apply {
        file: PathBuf,
        /// Only show the differences
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum SettingCommand {
    /// Change a setting
    Set { name: String, value: String },
    /// List the settings
    List,
}

#[derive(Subcommand)]
pub enum LakeCommand {
    /// Make this database the lake's owner, in place of the one that it was
    Rebind {
        /// Even if purged files are missing from this lake
        #[arg(long)]
        force: bool,
    },
}
