//! A moment as people write it. It is never guessed at.

use chrono::{FixedOffset, MappedLocalTime, NaiveDateTime, SubsecRound, TimeZone};
use chrono_tz::Tz;

use crate::clock::Timestamp;
use crate::model::parse_date_time;
use crate::{Error, Result};

enum Zone {
    Offset(FixedOffset),
    Named(Tz),
}

fn parse_zone(text: &str) -> Option<Zone> {
    let text = text.trim().trim_start_matches('[').trim_end_matches(']').to_uppercase();
    match text.trim_start_matches("UTC").trim_start_matches("GMT") {
        "" | "Z" => FixedOffset::east_opt(0).map(Zone::Offset),
        hours if hours.starts_with(['+', '-']) => {
            let (sign, digits) = (&hours[..1], hours[1..].replacen(':', "", 1));
            let digits = if digits.len() <= 2 { format!("{digits:0>2}00") } else { format!("{digits:0>4}") };
            let is_plain = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
            format!("{sign}{digits}").parse().ok().filter(|_| is_plain).map(Zone::Offset)
        }
        // "CET" and "EST" are zone names too, but people also mean fixed offsets by them.
        name if name.contains('/') => Tz::from_str_insensitive(name).ok().map(Zone::Named),
        _ => None,
    }
}

/// The longest beginning that is a date and time, and what follows it.
fn split(text: &str) -> Option<(NaiveDateTime, &str)> {
    let ends =
        text.char_indices().filter(|(_, c)| !c.is_ascii_digit() && !":.".contains(*c)).map(|(at, _)| at);
    ends.chain([text.len()]).rev().find_map(|end| Some((parse_date_time(&text[..end])?, text[end..].trim())))
}

/// `default_zone` is the `TimeZone` setting. Fractions of a second are dropped.
pub fn parse_moment(text: &str, default_zone: Option<Tz>, now: Timestamp) -> Result<Timestamp> {
    let text = text.trim();
    let refuse = |why: String| Error::invalid(format!("the moment '{text:.100}' {why}"));
    let (local, zone) = Some(text).filter(|text| text.len() <= 100).and_then(split).ok_or_else(|| {
        refuse("is not a date and time; write the year first, as in 2026-03-01 14:30:00 +01:00".into())
    })?;
    let zone = match zone {
        "" => default_zone.map(Zone::Named).ok_or_else(|| {
            refuse("has no time zone; add Z, an offset or a zone name, or run `tidemark setting set TimeZone Europe/Amsterdam`".into())
        })?,
        name => parse_zone(name).ok_or_else(|| {
            refuse(format!("ends in '{name}', which is no clear zone; use 24-hour time with Z, an offset such as +01:00, or a name such as Europe/Amsterdam"))
        })?,
    };
    let found = match zone {
        Zone::Offset(offset) => offset.from_local_datetime(&local),
        Zone::Named(zone) => zone.from_local_datetime(&local).map(|time| time.fixed_offset()),
    };
    let moment = match found {
        MappedLocalTime::Single(moment) => moment.to_utc().trunc_subsecs(0),
        MappedLocalTime::Ambiguous(first, second) => {
            let (first, second) = (first.offset(), second.offset());
            return Err(refuse(format!(
                "occurs twice, as the clocks went back; write it with {first} or {second}"
            )));
        }
        MappedLocalTime::None => {
            return Err(refuse("never occurred, as the clocks went forward; give an offset instead".into()));
        }
    };
    if moment > now {
        return Err(refuse(format!("is {moment}, which lies in the future; check its date and zone")));
    }
    Ok(moment)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(text: &str, zone: Option<Tz>) -> Result<String> {
        parse_moment(text, zone, "2026-12-01T00:00:00Z".parse().unwrap()).map(|moment| moment.to_string())
    }

    #[test]
    fn every_spelling_gives_the_same_moment() {
        for text in [
            "2026-07-01T12:30:00Z",
            "2026-07-01t12:30z",
            " 2026-07-01 12:30:00.999 UTC\r\n",
            "2026-07-01 14:30+02:00",
            "2026-07-01 14:30:00 +0200",
            "2026-07-01 14:30 UTC+2",
            "2026/7/1 07:30-05",
            "2026-07-01  14:30 europe/amsterdam",
            "2026-07-01T14:30:00[Europe/Amsterdam]",
            "2026-07-01 14:30",
        ] {
            assert_eq!(moment(text, Some(Tz::Europe__Paris)).unwrap(), "2026-07-01 12:30:00 UTC", "{text}");
        }
    }

    #[test]
    fn each_refusal_gives_its_reason() {
        for (text, reason) in [
            ("2026-07-01 14:30", "no time zone"),
            ("01/07/2026 14:30Z", "year first"),
            ("26-07-01 14:30Z", "year first"),
            ("2026-07-01 2:30 PM", "24-hour"),
            ("2026-07-01 14:30 CET", "no clear zone"),
            ("2026-07-01 25:30Z", "no clear zone"),
            ("2026-10-25 02:30 Europe/Amsterdam", "with +02:00 or +01:00"),
            ("2026-03-29 02:30 Europe/Amsterdam", "never occurred"),
            ("2026-12-01 00:00:01Z", "future"),
        ] {
            let message = moment(text, None).unwrap_err().message;
            assert!(message.contains(reason), "{text}: {message}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 3000, ..crate::seeded() })]
        #[test]
        fn no_text_gives_a_moment_in_the_future(text in r"[0-9]{4}[-/][01]?[0-9]-[0-3]?[0-9]([ T][0-9:.]{0,9})?[-+ Zé\[]{0,2}[0-9:é]{0,5}") {
            assert!(moment(&text, Some(Tz::UTC)).ok().is_none_or(|at| at.as_str() <= "2026-12-01 00:00:00 UTC"));
        }
    }
}
