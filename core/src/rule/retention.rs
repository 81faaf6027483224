use std::fmt;
use std::str::FromStr;

use chrono::{Days, Months, NaiveDate};

use crate::control::{RetentionUnit, UsedTable};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub amount: i64,
    pub unit: RetentionUnit,
}

impl Retention {
    pub fn of(table: &UsedTable) -> Option<Self> {
        Some(Self { amount: table.retention?, unit: table.retention_unit? })
    }

    /// A month back from the 31st is the last day of a shorter month.
    pub fn cutoff(self, today: NaiveDate) -> Result<NaiveDate> {
        let cutoff = u32::try_from(self.amount).ok().and_then(|amount| match self.unit {
            RetentionUnit::Year => today.checked_sub_months(Months::new(amount.checked_mul(12)?)),
            RetentionUnit::Month => today.checked_sub_months(Months::new(amount)),
            RetentionUnit::Day => today.checked_sub_days(Days::new(amount.into())),
        });
        let within_reach = |cutoff: &NaiveDate| today.years_since(*cutoff).is_some_and(|years| years <= 200);
        cutoff
            .filter(within_reach)
            .ok_or_else(|| Error::invalid(format!("a retention of {self} is not between 0 and 200 years")))
    }
}

impl FromStr for Retention {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let (amount, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
        let unit = match unit.trim() {
            "y" | "yr" | "yrs" | "year" | "years" => Some(RetentionUnit::Year),
            "m" | "mo" | "month" | "months" => Some(RetentionUnit::Month),
            "d" | "day" | "days" => Some(RetentionUnit::Day),
            _ => None,
        };
        amount.parse().ok().zip(unit).map(|(amount, unit)| Self { amount, unit }).ok_or_else(|| {
            Error::invalid(format!(
                "'{text}' is not a retention; give a whole number of years, months or days, such as 10y, 18 months or 90 DAY"
            ))
        })
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.amount, self.unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cutoff(text: &str) -> Result<String> {
        Ok(text.parse::<Retention>()?.cutoff("2024-03-31".parse().unwrap())?.to_string())
    }

    #[test]
    fn every_spelling_gives_the_same_cutoff() {
        for text in ["10y", "10 years", "10 YEAR", " 10Y\r\n", "120 months"] {
            assert_eq!(cutoff(text).unwrap(), "2014-03-31");
        }
        assert_eq!(cutoff("1m").unwrap(), "2024-02-29");
        assert_eq!(cutoff("0d").unwrap(), "2024-03-31");
    }

    #[test]
    fn the_unclear_and_the_absurd_are_refused() {
        for text in ["10", "", "-1y", "1.5y", "2 weeks", "999y", "99999999999999999999d", "4294967295y"] {
            assert!(cutoff(text).is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_text_gives_a_cutoff_in_the_future(text in r"[-+ ]?[0-9]{0,12}\PC?(y|m|d)?") {
            assert!(cutoff(&text).ok().is_none_or(|day| day.as_str() <= "2024-03-31"));
        }
    }
}
