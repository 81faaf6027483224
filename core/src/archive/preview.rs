//! What an archive run would do. It changes nothing.

use serde::Serialize;

use super::Selection;
use crate::Result;
use crate::control::{Context, Mode, Settings, UsedTable};
use crate::format::Layout;
use crate::history::History;
use crate::rule::Rule;
use crate::warehouse::{Act, Scope};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub table: String,
    pub mode: Option<Mode>,
    pub condition: Option<String>,
    pub matching_rows: Option<i64>,
    pub would_purge: bool,
    /// Why the run would fail for this table.
    pub error: Option<String>,
}

pub async fn preview(context: &Context, selection: &Selection, copy_only: bool) -> Result<Vec<Preview>> {
    let mut session = context.session().await?;
    let would_purge = Settings::read(&mut session).await?.purge_enabled()? && !copy_only;
    let (dialect, shapes) = (session.dialect, session.shapes(Scope::All).await?);
    let hazards = dialect.catalog().hazards(&mut session, Scope::All).await?;
    let mut previews = Vec::new();
    for table in selection.tables(&mut session).await? {
        let would_purge = would_purge && table.mode.is_some();
        let mut preview =
            Preview { table: table.name().to_string(), mode: table.mode, would_purge, ..Preview::default() };
        let mut look = async |table: &UsedTable| {
            let history = match shapes.iter().find(|shape| shape.name == table.name()) {
                Some(shape) => History::new(table, shape.clone())?,
                None => History::read(&mut session, table).await?,
            };
            Rule::check_on_rows(&mut session, &history).await?;
            Layout::of(&history.shape)?;
            let Some(rule) = Rule::of(table, dialect, context.now().date_naive())? else { return Ok(()) };
            preview.condition = Some(rule.condition.clone());
            preview.matching_rows = Some(session.count(&rule.rows_of(table, dialect)).await?);
            if would_purge { Act::Delete.refuse(&table.name(), &hazards) } else { Ok(()) }
        };
        match look(&table).await {
            Err(error) if error.is_permanent() => {
                (preview.error, preview.would_purge) = (Some(error.message), false)
            }
            other => other?,
        }
        previews.push(preview);
    }
    Ok(previews)
}
