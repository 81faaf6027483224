//! A lake belongs to one database, so that purging a copy of production cannot harm production.
//!
//! Owner files are numbered and never replaced. The highest number counts.

use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::{ProblemKind, survey};
use crate::control::install::Installation;
use crate::control::{ArchiveFile, Audit, Context, FileState, all, filter};
use crate::lake::{Lake, path};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub lake: Uuid,
    pub warehouse: String,
}

/// How many owner files there are, and what the last one says.
async fn read_owner(lake: &dyn Lake) -> Result<(usize, Option<Owner>)> {
    let files = lake.list(path::OWNERS).await?;
    let Some(last) = files.last() else { return Ok((0, None)) };
    let number = path::file_name(&last.path).trim_end_matches(".json").parse().unwrap_or(files.len());
    let bytes = lake.read(&last.path).await?.unwrap_or_default();
    Ok((
        number,
        Some(
            serde_json::from_slice(&bytes)
                .unwrap_or(Owner { lake: Uuid::nil(), warehouse: "an unknown database".into() }),
        ),
    ))
}

async fn write_owner(lake: &dyn Lake, number: usize, owner: &Owner) -> Result<()> {
    match lake.put(&format!("{}/{number:06}.json", path::OWNERS), json!(owner).to_string().into()).await? {
        true => Ok(()),
        false => Err(Error::transient("another database claimed the lake at the same time")),
    }
}

async fn own_identity(context: &Context) -> Result<Owner> {
    let mut session = context.session().await?;
    let mut installation = Installation::read(&mut session).await?;
    if installation.lake.is_none() {
        session.begin().await?;
        installation = Installation::lock(&mut session).await?;
        session.change(&mut installation, |it| it.lake = it.lake.or(Some(Uuid::new_v4()))).await?;
        session.commit().await?;
    }
    let warehouse = session.dialect.catalog().owner(&mut session).await?;
    Ok(Owner { lake: installation.lake.unwrap_or_default(), warehouse })
}

fn other_lake(lake: &dyn Lake) -> Error {
    Error::failed(format!(
        "{} is not the lake that this database's files are in; correct --lake, or if the files were \
         moved there, run `tidemark lake rebind`",
        lake.location()
    ))
}

/// Call it before reporting a file as missing: a lake that nobody owns was more likely mistyped.
pub async fn refuse_unowned(lake: &dyn Lake) -> Result<()> {
    read_owner(lake).await?.1.map(drop).ok_or_else(|| other_lake(lake))
}

/// Call it before changing the lake. An unowned lake is taken; returns this database's name.
pub async fn claim(context: &Context) -> Result<String> {
    let (lake, me) = (&**context.lake()?, own_identity(context).await?);
    // Read first: a worker beside this one writes the owner file before it catalogues anything.
    let has_files = context.session().await?.find::<ArchiveFile>(all()).await?.is_some();
    let (location, here) = (lake.location(), &me.warehouse);
    match read_owner(lake).await?.1 {
        Some(owner) if owner == me => {}
        None if !has_files => write_owner(lake, 1, &me).await?,
        None => return Err(other_lake(lake)),
        Some(owner) => {
            let theirs = if owner.warehouse == *here {
                "an earlier database of the same name"
            } else {
                &owner.warehouse
            };
            return Err(Error::failed(format!(
                "the lake {location} belongs to {theirs}, and this is {here}; give a copy of a database \
                 a copy of the lake, or if this database replaces the other, run `tidemark lake rebind`"
            )));
        }
    }
    Ok(me.warehouse)
}

#[derive(Debug, Serialize)]
pub struct Rebinding {
    pub lake: String,
    pub before: Option<String>,
    pub after: String,
}

/// Makes this database the lake's owner. The former owner can no longer change it.
pub async fn rebind(context: &Context, actor: &str, force: bool) -> Result<Rebinding> {
    let (lake, me) = (&**context.lake()?, own_identity(context).await?);
    let purged = context.session().await?.select(filter("State = @P1").bind(FileState::Purged)).await?;
    let missing =
        survey(lake, &purged).await?.into_iter().find(|problem| problem.kind == ProblemKind::Missing);
    if let Some(problem) = missing.filter(|_| !force) {
        return Err(Error::failed(format!(
            "{} lacks {}, which holds purged rows; correct --lake or copy the files there, or pass --force to bind without them",
            lake.location(),
            problem.path
        )));
    }
    let (number, before) = read_owner(lake).await?;
    if before.as_ref() != Some(&me) {
        write_owner(lake, number + 1, &me).await?;
    }
    let done =
        Rebinding { lake: lake.location(), before: before.map(|owner| owner.warehouse), after: me.warehouse };
    context.session().await?.add(&Audit::new(context.now(), actor, "rebind", None, json!(done))).await?;
    Ok(done)
}
