//! Purge memory: the rows that may not be loaded, because they were or will be purged.

use chrono::{NaiveDate, NaiveTime};
use serde_json::json;

use super::{Rule, admitted, rename_column, short_digest};
use crate::Result;
use crate::control::{Audit, Context, Job, Mode, PurgeMemory, UsedTable, filter};
use crate::warehouse::Session;

/// The present BUSINESS rule, and every remembered one.
#[derive(Debug, Clone, Default)]
pub struct Block {
    pub current: Option<String>,
    pub remembered: Vec<PurgeMemory>,
}

impl Block {
    pub async fn read(session: &mut Session, table: &UsedTable, today: NaiveDate) -> Result<Self> {
        let rule = match table.mode {
            Some(Mode::Business) => Rule::of(table, session.dialect, today)?,
            _ => None,
        };
        Ok(Self { current: rule.map(|rule| rule.condition), ..Self::remembered(session, table).await? })
    }

    /// Without the present rule.
    pub async fn remembered(session: &mut Session, table: &UsedTable) -> Result<Self> {
        Ok(Self { current: None, remembered: session.select(Self::memory_of(table)).await? })
    }

    fn memory_of(table: &UsedTable) -> crate::warehouse::Sql {
        filter("TableId = @P1 AND ArchivingMode = @P2").bind(table.id).bind(Mode::Business)
    }

    pub fn is_empty(&self) -> bool {
        self.current.is_none() && self.remembered.is_empty()
    }

    /// 1 for a blocked row and otherwise 0, so that a NULL date is not blocked.
    pub fn flag(&self) -> String {
        let remembered = self.remembered.iter().map(|memory| &memory.condition);
        flag_of(
            self.current.iter().chain(remembered.filter(|it| Some(*it) != self.current.as_ref())).cloned(),
        )
    }
}

pub(super) fn flag_of(conditions: impl Iterator<Item = String>) -> String {
    let any = conditions.map(|condition| format!("({condition})")).collect::<Vec<_>>().join(" OR ");
    if any.is_empty() { "0".to_owned() } else { format!("CASE WHEN {any} THEN 1 ELSE 0 END") }
}

/// Records a purge, in its transaction. It replaces only the remembered rules that it covers.
pub async fn remember(job: &Job, session: &mut Session, rule: &Rule) -> Result<()> {
    let cutoff = rule.cutoff.map(|day| day.and_time(NaiveTime::MIN).and_utc());
    let same_rule = filter("TableId = @P1 AND RuleKey = @P2").bind(job.table.id).bind(rule.key.as_str());
    let earlier: Vec<PurgeMemory> = session.select(same_rule.clone()).await?;
    if earlier.iter().any(|memory| memory.cutoff > cutoff) {
        return Ok(());
    }
    session.remove::<PurgeMemory>(same_rule).await?;
    let memory = PurgeMemory {
        id: 0,
        table_id: job.table.id,
        target_schema: job.table.target_schema.clone(),
        target: job.table.target.clone(),
        mode: rule.mode,
        rule: rule.key.clone(),
        cutoff,
        condition: rule.condition.clone(),
        condition_key: short_digest(&rule.condition),
        run: job.run.id,
        purged_at: job.context.now(),
    };
    session.add(&memory).await
}

/// Keeps the remembered rules running after a column's rename.
pub async fn rename_in_memory(session: &mut Session, table: &UsedTable, old: &str, new: &str) -> Result<()> {
    for memory in session.select::<PurgeMemory>(Block::memory_of(table)).await? {
        let condition = rename_column(&memory.condition, old, new);
        session
            .save(
                &memory,
                &PurgeMemory { condition_key: short_digest(&condition), condition, ..memory.clone() },
            )
            .await?;
    }
    Ok(())
}

/// Forgets a table's purges. Returns what was blocked before; the current rule still blocks.
pub async fn unblock(context: &Context, table: &UsedTable, actor: &str) -> Result<Block> {
    let (mut session, now) = (context.transaction().await?, context.now());
    let before = Block::read(&mut session, table, now.date_naive()).await?;
    session.remove::<PurgeMemory>(Block::memory_of(table)).await?;
    let lifted: Vec<&str> = before.remembered.iter().map(|memory| memory.condition.as_str()).collect();
    session.add(&Audit::new(now, actor, "unblock", Some(table), json!({ "conditions": lifted }))).await?;
    admitted::refresh(&mut session, table, now.date_naive()).await?;
    session.commit().await?;
    Ok(before)
}
