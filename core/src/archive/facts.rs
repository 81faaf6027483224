//! What the catalogue notes of a file's rows, so that a rollback can tell which files it needs.

use crate::clock::Timestamp;
use crate::control::ArchiveFile;
use crate::format::Rows;
use crate::history::History;
use crate::model::TICKS_PER_SECOND;
use crate::{Error, Result};

/// Adds a batch, which is not empty and follows the earlier ones in row id order.
pub fn note(file: &mut ArchiveFile, history: &History, rows: &Rows) -> Result<()> {
    let (first, last) = (rows.value(0, history.row_id), rows.value(rows.len() - 1, history.row_id));
    if first.is_null() || last.is_null() {
        let column = &history.row_id().name;
        return Err(Error::failed(format!(
            "the row id {column} is NULL in some rows; give every row an id of its own"
        )));
    }
    if file.rows == 0 {
        file.first_row_id = first.to_string();
    }
    file.last_row_id = last.to_string();
    file.rows += rows.len() as i64;

    let Some(validity) = history.validity else { return Ok(()) };
    let (mut started, mut closed) = (None, None);
    for row in 0..rows.len() {
        started = started.max(rows.value(row, validity.from).ticks());
        if validity.is_current_row(rows, row) {
            file.open_rows += 1;
        } else {
            closed = closed.max(rows.value(row, validity.to).ticks());
        }
    }
    file.latest_valid_from = file.latest_valid_from.max(started.and_then(round_up));
    file.latest_closed = file.latest_closed.max(closed.and_then(round_up));
    Ok(())
}

/// The catalogue keeps milliseconds, and a date that is too late only costs a needless restore.
fn round_up(ticks: i64) -> Option<Timestamp> {
    const MILLISECOND: i64 = TICKS_PER_SECOND / 1000;
    // The last millisecond of the year 9999.
    const LAST: i64 = 253_402_300_799_999;
    Timestamp::from_timestamp_millis((ticks + MILLISECOND - 1).div_euclid(MILLISECOND).min(LAST))
}
