//! The views that Tidemark makes beside a user's table. It replaces no other.

use super::filter;
use crate::model::TableName;
use crate::warehouse::Session;
use crate::{Error, Result};

record! {
    ManagedView in "LoadManagement"."ManagedView" {
        name: String = "ViewName" [300],
        digest: String = "Digest" [64],
    }
}

pub struct ViewText {
    pub name: TableName,
    /// Statements that create what the view needs, if it is not there.
    pub preparation: Vec<String>,
    pub select: String,
    /// Whatever else, when it changes, calls for the view to be made again.
    pub depends_on: String,
}

impl ViewText {
    fn record(&self) -> ManagedView {
        let digest = blake3::Hasher::new()
            .update(self.select.as_bytes())
            .update(self.depends_on.as_bytes())
            .finalize();
        ManagedView { name: self.name.to_string(), digest: digest.to_string() }
    }

    async fn known(&self, session: &mut Session) -> Result<Option<ManagedView>> {
        session.find(filter("ViewName = @P1").bind(self.name.to_string())).await
    }

    pub async fn is_current(&self, session: &mut Session) -> Result<bool> {
        let is_same = self.known(session).await?.is_some_and(|known| known.digest == self.record().digest);
        Ok(is_same && session.exists(&self.name).await?)
    }

    /// Call it in a transaction. Returns whether the view was made anew.
    pub async fn apply(&self, session: &mut Session) -> Result<bool> {
        if self.is_current(session).await? {
            return Ok(false);
        }
        match self.known(session).await? {
            Some(known) => session.save(&known, &self.record()).await?,
            None if session.exists(&self.name).await? => {
                return Err(Error::failed(format!(
                    "{} exists, and Tidemark did not create it; rename or drop it",
                    self.name
                )));
            }
            None => session.add(&self.record()).await?,
        }
        session.batches(session.dialect.replace_view(&self.name, &self.select)).await.map(|()| true)
    }
}

/// Drops a view if Tidemark made it.
pub async fn drop_view(session: &mut Session, name: &TableName) -> Result<()> {
    if session.remove::<ManagedView>(filter("ViewName = @P1").bind(name.to_string())).await? > 0 {
        session.batch(&format!("DROP VIEW IF EXISTS {}", session.dialect.table(name))).await?;
    }
    Ok(())
}
