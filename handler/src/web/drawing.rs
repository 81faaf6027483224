//! The proportions of bars and timelines.

use tidemark_core::control::{Load, RunKind, TaskState};
use tidemark_core::run::TaskStatus;

use crate::show;

/// As a CSS percentage.
pub fn share(part: i64, whole: i64) -> String {
    format!("{:.2}%", if whole > 0 { (100.0 * part as f64 / whole as f64).clamp(0.0, 100.0) } else { 0.0 })
}

/// Copying is the first half of an archive run, and purging the second.
pub fn progress(kind: &RunKind, task: &TaskStatus) -> String {
    match (task.state, kind) {
        (TaskState::Succeeded, _) => share(1, 1),
        (_, RunKind::Archive) => {
            share(task.rows_copied.unwrap_or(0) + task.rows_deleted, 2 * task.rows_to_copy)
        }
        _ => share(0, 1),
    }
}

/// One load on a timeline: placed by its time, and as high as the rows that it wrote.
pub struct Tick {
    pub left: String,
    pub height: String,
    pub state: String,
    pub label: String,
}

pub fn timeline(loads: &[Load]) -> Vec<Tick> {
    let written = |load: &Load| load.new_rows + load.changed_rows + load.deleted_rows;
    let seconds = || loads.iter().map(|load| load.etl_date.timestamp());
    let (first, last) = (seconds().min().unwrap_or(0), seconds().max().unwrap_or(0));
    let most = loads.iter().map(written).max().unwrap_or(0);
    let tick = |load: &Load| Tick {
        left: share(load.etl_date.timestamp() - first, last - first),
        height: share(written(load), most),
        state: show::load_state(load),
        label: format!(
            "Load {}, {}: {} rows",
            load.id,
            show::time(load.etl_date),
            show::count(written(load))
        ),
    };
    let mut ticks: Vec<Tick> = loads.iter().map(tick).collect();
    // Drawn last, so that a good load at nearly the same time does not hide them.
    ticks.sort_by_key(|tick| tick.state != "succeeded");
    ticks
}
