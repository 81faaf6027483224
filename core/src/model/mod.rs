//! Names, types and values, with no knowledge of where they are kept.

mod name;
mod shape;
mod sql_type;
mod value;

pub use name::{TableName, same_name};
pub use shape::{Column, Shape};
pub use sql_type::{Length, SqlType};
pub use value::{TICKS_PER_DAY, TICKS_PER_SECOND, Value, parse_date_time};

/// Reads one of an enum's words in any letter case. The error lists them all.
pub fn parse_word<T>(what: &str, text: &str) -> crate::Result<T>
where
    T: strum::IntoEnumIterator + std::fmt::Display,
{
    T::iter().find(|word| word.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let words: Vec<String> = T::iter().map(|word| word.to_string()).collect();
        crate::Error::invalid(format!("'{text}' is not {what}; use one of {}", words.join(", ")))
    })
}
