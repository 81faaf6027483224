//! Brings the lake in line with the catalogue, which always changes first.

use chrono::TimeDelta;

use crate::Result;
use crate::control::{ArchiveFile, FileState, Job, filter};
use crate::lake::path;

/// How long an unfinished file stays catalogued, since a stalled worker's upload may still land.
const LATE_UPLOAD: TimeDelta = TimeDelta::days(1);

/// Deletes unfinished and replaced files, and moves retired ones out of the table's folder.
pub async fn tidy(job: &mut Job) -> Result<()> {
    let lake = job.context.lake()?.clone();
    // Read under the fence, or a stalled worker could take its successor's file for a leftover.
    let mut session = job.begin().await?;
    let untidy = "TableId = @P1 AND (State = 'writing' OR (State = 'retired' AND Path LIKE 'archive/%'))";
    let files: Vec<ArchiveFile> = session.select(filter(untidy).bind(job.table.id)).await?;
    session.commit().await?;

    for file in files {
        // A database that was restored from a backup has forgotten its purges. The lake has not.
        let keep =
            file.state == FileState::Retired || lake.read(&path::purge_mark(&file.path)).await?.is_some();
        let retired =
            ArchiveFile { state: FileState::Retired, path: path::retired(&file.path), ..file.clone() };
        match keep {
            true => lake.relocate(&file.path, &retired.path).await?,
            false => lake.delete(&file.path).await?,
        }
        let is_unfinished = file.digest.is_empty();
        if !keep && is_unfinished && job.context.now() - file.created_at < LATE_UPLOAD {
            continue;
        }
        let mut session = job.begin().await?;
        match keep {
            true => session.save(&file, &retired).await?,
            false => drop(session.remove::<ArchiveFile>(filter("FileId = @P1").bind(file.id)).await?),
        }
        job.commit(&mut session).await?;
    }
    Ok(())
}
