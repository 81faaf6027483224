//! `Config.Settings`.

use std::ops::RangeInclusive;

use chrono_tz::Tz;
use serde::Serialize;
use serde_json::json;
use strum::IntoEnumIterator;

use super::{Audit, all, filter};
use crate::clock::Timestamp;
use crate::model::{parse_word, same_name};
use crate::warehouse::Session;
use crate::{Error, Result};

record! {
    #[derive(Serialize, utoipa::ToSchema)]
    SettingValue in "Config"."Settings" {
        name: String = "Setting" [128],
        value: Option<String> = "Value" [1000],
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum Setting {
    ArchivingPurgeEnabled,
    ArchiveLakeLocation,
    TimeZone,
    SchemaHIS,
    SchemaStage,
    ArchiveFileRows,
    ArchiveFileMegabytes,
    ArchiveTablesInFlight,
    StepSeconds,
    LogRetentionDays,
}

enum Form {
    Switch,
    Number(RangeInclusive<i64>),
    Location,
    Zone,
    Name,
}

impl Setting {
    pub fn named(name: &str) -> Result<Self> {
        parse_word("a setting", name)
    }

    fn definition(self) -> (&'static str, Form) {
        match self {
            Self::ArchivingPurgeEnabled => ("0", Form::Switch),
            Self::ArchiveLakeLocation => ("", Form::Location),
            Self::TimeZone => ("", Form::Zone),
            Self::SchemaHIS => ("ODS", Form::Name),
            Self::SchemaStage => ("STAGE", Form::Name),
            Self::ArchiveFileRows => ("250000", Form::Number(1..=2_000_000)),
            Self::ArchiveFileMegabytes => ("128", Form::Number(1..=512)),
            Self::ArchiveTablesInFlight => ("3", Form::Number(1..=16)),
            Self::StepSeconds => ("240", Form::Number(0..=1200)),
            Self::LogRetentionDays => ("90", Form::Number(7..=36_500)),
        }
    }

    pub fn default_value(self) -> &'static str {
        self.definition().0
    }

    /// The value as it is stored, from any spelling that means the same.
    pub fn clean(self, value: &str) -> Result<String> {
        let value = value.trim();
        let wrong = |wanted: &str| Error::invalid(format!("{self} must be {wanted}"));
        match self.definition().1 {
            Form::Switch => match value.to_lowercase().as_str() {
                "1" | "true" | "on" | "yes" => Ok("1".to_owned()),
                "0" | "false" | "off" | "no" => Ok("0".to_owned()),
                _ => Err(wrong("1 or 0")),
            },
            Form::Number(range) => {
                let number = value.parse().ok().filter(|number| range.contains(number));
                let wanted = || wrong(&format!("a whole number from {} to {}", range.start(), range.end()));
                number.map(|number: i64| number.to_string()).ok_or_else(wanted)
            }
            Form::Location | Form::Zone if value.is_empty() => Ok(String::new()),
            Form::Location => {
                let (scheme, rest) = value.trim_end_matches('/').split_once("://").unwrap_or_default();
                let known = ["adls", "abfss"].contains(&scheme.to_lowercase().as_str());
                let plain = rest.len() < 900 && !rest.contains(['?', '\\', '\n', '\r']);
                let wanted = || wrong("adls://container@account.dfs.core.windows.net/folder, without a SAS");
                (known && plain && rest.contains('@')).then(|| format!("adls://{rest}")).ok_or_else(wanted)
            }
            Form::Zone => Tz::from_str_insensitive(value)
                .map(|zone| zone.name().to_owned())
                .map_err(|_| wrong("an IANA zone name such as Europe/Amsterdam or UTC")),
            Form::Name if (1..=128).contains(&value.len()) => Ok(value.to_owned()),
            Form::Name => Err(wrong("a schema's name")),
        }
    }
}

/// The settings as they were read at one time.
#[derive(Debug, Clone, Default)]
pub struct Settings(Vec<SettingValue>);

impl Settings {
    pub async fn read(session: &mut Session) -> Result<Self> {
        session.select(all()).await.map(Self)
    }

    fn stored(&self, setting: Setting) -> &str {
        let row = self.0.iter().find(|row| same_name(&row.name, &setting.to_string()));
        row.and_then(|row| row.value.as_deref()).unwrap_or(setting.default_value())
    }

    /// Fails on a value that was spoilt by an edit in SQL.
    pub fn text(&self, setting: Setting) -> Result<String> {
        let remedy = |error: Error| Error::failed(format!("{error}; correct it with `tidemark setting set`"));
        setting.clean(self.stored(setting)).map_err(remedy)
    }

    pub fn number(&self, setting: Setting) -> Result<i64> {
        self.text(setting)?.parse().map_err(Error::failed)
    }

    /// The rows and the bytes at which a file ends.
    pub fn file_limits(&self) -> Result<(usize, usize)> {
        let megabytes = self.number(Setting::ArchiveFileMegabytes)? as usize;
        Ok((self.number(Setting::ArchiveFileRows)? as usize, megabytes << 20))
    }

    pub fn purge_enabled(&self) -> Result<bool> {
        Ok(self.number(Setting::ArchivingPurgeEnabled)? == 1)
    }

    pub fn zone(&self) -> Result<Option<Tz>> {
        Ok(self.text(Setting::TimeZone)?.parse().ok())
    }

    pub fn list(&self) -> Vec<SettingValue> {
        let row = |setting: Setting| SettingValue {
            name: setting.to_string(),
            value: Some(self.stored(setting).to_owned()),
        };
        Setting::iter().map(row).collect()
    }

    /// Changes this copy only.
    pub fn assume(&mut self, setting: Setting, value: &str) {
        self.0.insert(0, SettingValue { name: setting.to_string(), value: Some(value.to_owned()) });
    }

    /// Call it in a transaction, so that the change and its audit go together.
    pub async fn write(
        session: &mut Session,
        setting: Setting,
        value: &str,
        actor: &str,
        now: Timestamp,
    ) -> Result<SettingValue> {
        let row = SettingValue { name: setting.to_string(), value: Some(setting.clean(value)?) };
        let before = Self::read(session).await?.stored(setting).to_owned();
        if Some(&before) != row.value.as_ref() {
            session
                .remove::<SettingValue>(filter("UPPER(Setting) = @P1").bind(row.name.to_uppercase()))
                .await?;
            session.add(&row).await?;
            let detail = json!({ "setting": row.name, "before": before, "after": row.value });
            session.add(&Audit::new(now, actor, "setting", None, detail)).await?;
        }
        Ok(row)
    }
}
