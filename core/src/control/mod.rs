//! Tidemark's own tables, and the lease that every change of a user's table is made under.

#[macro_use]
mod record;

mod context;
mod files;
pub mod install;
mod job;
pub mod lease;
mod logs;
pub mod managed_view;
mod monitoring;
mod procedures;
mod runs;
mod settings;
mod used_table;

pub use context::{Context, Meter};
pub use files::{ArchiveFile, ArchiveLayout, FileState, PurgeMemory};
pub use job::{Job, Outcome, Pause};
pub use logs::*;
pub use record::{Json, Record, all, filter};
pub use runs::*;
pub use settings::{Setting, SettingValue, Settings};
pub use used_table::{LoadType, Mode, RetentionUnit, TimeBasis, UsedTable, only};
