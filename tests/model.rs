//! Random loads, archives, rule changes, restores, rollbacks and undos, compared after every step
//! with a history that is kept in memory.

use chrono::{Days, NaiveDate, TimeDelta};
use tidemark_core::clock::{Clock, Timestamp};
use tidemark_core::model::Value;

use crate::support::*;

tests!(both: the_warehouse_follows_the_model);

#[derive(Debug, Clone, PartialEq)]
struct Row {
    id: u8,
    amount: u8,
    day: Option<NaiveDate>,
    modified: i64,
}

#[derive(Debug, Clone)]
struct Version {
    row: Row,
    from: Timestamp,
    to: Option<Timestamp>,
    /// If it is purged, the end that it had then.
    in_lake: Option<Option<Timestamp>>,
}

#[derive(Debug, Clone, Default)]
struct History {
    versions: Vec<Version>,
    watermark: Option<i64>,
    /// Each load's time, and the watermark before it.
    loads: Vec<(Timestamp, Option<i64>)>,
}

#[derive(Debug, Default)]
struct Model {
    load_type: &'static str,
    history: History,
    /// The mode, and the retention in days.
    rule: (&'static str, u64),
    remembered: Option<NaiveDate>,
    before_rollback: Option<History>,
}

impl Model {
    fn cutoff(&self, now: Timestamp) -> NaiveDate {
        now.date_naive() - Days::new(self.rule.1)
    }

    fn load(&mut self, staged: &[Row], now: Timestamp) {
        let bound = self.remembered.max((self.rule.0 == "business").then(|| self.cutoff(now)));
        let is_blocked = |row: &Row| row.day.is_some() && row.day < bound;
        let History { versions, watermark, loads } = &mut self.history;
        for version in
            versions.iter_mut().filter(|it| it.to.is_none() && it.in_lake.is_none() && !is_blocked(&it.row))
        {
            let is_expected = match self.load_type {
                "DELTAIMAGE" => Some(version.row.modified) >= *watermark,
                other => ["IMAGE", "RELOAD"].contains(&other),
            };
            if is_expected && !staged.iter().any(|row| row.id == version.row.id) {
                version.to = Some(now);
            }
        }
        for row in staged.iter().filter(|row| !is_blocked(row)) {
            match versions.iter_mut().find(|it| it.to.is_none() && it.row.id == row.id) {
                Some(current)
                    if current.row == *row && current.in_lake.is_none() && self.load_type != "RELOAD" =>
                {
                    continue;
                }
                Some(current) => current.to = Some(now),
                None => {}
            }
            versions.push(Version { row: row.clone(), from: now, to: None, in_lake: None });
        }
        loads.push((now, *watermark));
        if self.load_type.starts_with("DELTA") {
            *watermark = staged.iter().map(|row| row.modified).max().max(*watermark);
        }
        self.before_rollback = None;
    }

    fn purge(&mut self, now: Timestamp) {
        let cutoff = self.cutoff(now);
        for version in self.history.versions.iter_mut().filter(|it| it.in_lake.is_none()) {
            let date =
                if self.rule.0 == "closed" { version.to.map(|to| to.date_naive()) } else { version.row.day };
            if date.is_some_and(|date| date < cutoff) {
                (version.in_lake, self.before_rollback) = (Some(version.to), None);
                self.remembered = self.remembered.max(Some(cutoff).filter(|_| self.rule.0 == "business"));
            }
        }
    }

    fn restore(&mut self, is_needed: impl Fn(&Version) -> bool) {
        for version in self.history.versions.iter_mut().filter(|it| it.in_lake.is_some() && is_needed(it)) {
            (version.in_lake, self.before_rollback) = (None, None);
        }
    }

    fn roll_back(&mut self, moment: Timestamp) {
        let Some(first) = self.history.loads.iter().position(|(at, _)| *at > moment) else { return };
        self.restore(|it| it.from > moment || it.in_lake.flatten() > Some(moment));
        self.before_rollback = Some(self.history.clone());
        let History { versions, watermark, loads } = &mut self.history;
        versions.retain(|it| it.from <= moment);
        versions.iter_mut().for_each(|it| it.to = it.to.filter(|to| *to <= moment));
        *watermark = versions
            .iter()
            .filter(|it| it.in_lake.is_none())
            .map(|it| it.row.modified)
            .max()
            .min(loads[first].1);
        loads.truncate(first);
    }

    fn lines(&self, only_live: bool) -> Vec<String> {
        let line = |Version { row, from, to, .. }: &Version| {
            let end = to.map_or("2999-01-01 00:00:00".to_owned(), |to| to.format("%F %T").to_string());
            format!(
                "{}|{}|{}|{}|{end}|{}",
                row.id,
                row.amount,
                Value::from(row.day),
                from.format("%F %T"),
                u8::from(to.is_none())
            )
        };
        let mut lines: Vec<String> =
            self.history.versions.iter().filter(|it| !only_live || it.in_lake.is_none()).map(line).collect();
        lines.sort();
        lines
    }
}

async fn act(
    world: &World,
    name: &str,
    model: &mut Model,
    random: &mut fastrand::Rng,
    step: i64,
) -> &'static str {
    world.pass_days(random.u64(1..20));
    let now = world.clock.now();
    match random.u8(..12) {
        0..5 => {
            let mut staged = Vec::new();
            for id in random.choose_multiple(1..=5, random.clone().usize(1..=4)) {
                let day = (random.u8(..6) > 0).then(|| now.date_naive() - Days::new(random.u64(..60)));
                let earlier =
                    model.history.versions.iter().rfind(|it| it.row.id == id).filter(|_| random.u8(..3) == 0);
                staged.push(
                    earlier
                        .map_or(Row { id, amount: random.u8(..), day, modified: step }, |it| it.row.clone()),
                );
            }
            let text = |it: &Row| {
                format!(
                    "({}, {}, {}, {})",
                    it.id,
                    it.amount,
                    it.day.map_or("NULL".into(), |day| format!("'{day}'")),
                    it.modified
                )
            };
            let load = world.load(name, &staged.iter().map(text).collect::<Vec<_>>().join(", ")).await;
            model.load(&staged, load["etlDate"].as_str().unwrap().parse().unwrap());
            "load"
        }
        5 | 6 if model.rule.0 != "off" => {
            world.run(RunKind::Archive, name).await;
            model.purge(now);
            "archive"
        }
        5..8 => {
            model.rule = (["closed", "business", "business", "off"][random.usize(..4)], random.u64(5..50));
            let column = if model.rule.0 == "business" { "Day" } else { "" };
            world.set(name, json!({ "mode": model.rule.0, "column": column, "retention": format!("{}d", model.rule.1) })).await;
            "rule"
        }
        8 => {
            world.run(RunKind::Restore, name).await;
            model.restore(|_| true);
            "restore"
        }
        9..11 if model.before_rollback.is_some() => {
            world.run(RunKind::Undo, name).await;
            model.history = model.before_rollback.take().unwrap();
            "undo"
        }
        _ => {
            let near = random.choice(&model.history.loads).map_or(now, |load| load.0);
            let moment = near - TimeDelta::seconds(random.i64(0..2));
            world.roll_back(name, json!({ "to": moment, "force": true })).await;
            model.roll_back(moment);
            "rollback"
        }
    }
}

async fn the_warehouse_follows_the_model(world: World) {
    // One row to a file, so that the model need not know which rows share one.
    world.setting("ArchiveFileRows", "1").await;
    world.enable_purge().await;
    world.enable_views().await;
    for seed in 0..knob("TIDEMARK_TEST_MODELS", if world.backend == Backend::Sqlite { 15 } else { 3 }) {
        let (name, mut random) = (format!("Model{seed}"), fastrand::Rng::with_seed(seed));
        let load_type = ["DELTA", "IMAGE", "DELTAIMAGE", "FULL", "RELOAD"][seed as usize % 5];
        let mut model = Model { load_type, rule: ("closed", 10), ..Model::default() };
        let options =
            json!({ "loadType": load_type, "deltaColumn": "Modified", "mode": "closed", "retention": "10d" });
        world.staged_table(&name, options).await;
        world.run(RunKind::Archive, &name).await;
        for step in 1..=40 {
            let did = act(&world, &name, &mut model, &mut random, step).await;
            let columns = "Id, Amount, Day, ETL_Date, ETL_EndDate, IsCurrent";
            // SQLite shows dates as they are stored.
            let plain =
                |lines: Vec<String>| lines.iter().map(|line| line.replace(".000", "")).collect::<Vec<_>>();
            let place = format!("seed {seed}, step {step}: {did}");
            assert_eq!(plain(world.live(&name, columns).await), model.lines(true), "{place}");
            assert_eq!(plain(world.view(&name, columns).await), model.lines(false), "{place}");
            assert_eq!(
                world.watermark(&name).await,
                Value::from(model.history.watermark).to_string(),
                "{place}"
            );
        }
    }
}
