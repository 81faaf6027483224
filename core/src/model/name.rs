use std::fmt;

use serde::{Deserialize, Serialize};

/// Names compare without regard to letter case, as they do in a default SQL Server database.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, name: impl Into<String>) -> Self {
        Self { schema: schema.into(), name: name.into() }
    }

    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self::new(&self.schema, format!("{}{suffix}", self.name))
    }

    pub fn same_as(&self, other: &Self) -> bool {
        same_name(&self.schema, &other.schema) && same_name(&self.name, &other.name)
    }

    /// Splits `schema.name` or `name`. Either part may stand in brackets or double quotes.
    pub fn split(text: &str) -> (Option<String>, String) {
        let (first, rest) = take_part(text.trim(), true);
        match rest.trim_start().strip_prefix('.') {
            Some(name) => match take_part(name.trim_start(), false) {
                (part, "") => (Some(first), part),
                _ => (Some(first), name.to_owned()),
            },
            None if rest.is_empty() => (None, first),
            None => (None, text.trim().to_owned()),
        }
    }

    /// Reads a name that may lack its schema.
    pub fn in_schema_or(text: &str, default_schema: &str) -> Self {
        let (schema, name) = Self::split(text);
        Self::new(schema.as_deref().unwrap_or(default_schema), name)
    }

    /// The candidates that a user's text may mean. An exact spelling wins over another case.
    pub fn matching<T>(text: &str, all: Vec<T>, name_of: impl Fn(&T) -> TableName) -> Vec<T> {
        let (schema, name) = Self::split(text);
        let rank = |candidate: &Self| {
            let fits = |equal: fn(&str, &str) -> bool| {
                equal(&candidate.name, &name)
                    && schema.as_ref().is_none_or(|schema| equal(&candidate.schema, schema))
            };
            let whole_name = same_name(&candidate.name, text.trim());
            [fits(|a, b| a == b), fits(same_name), whole_name].iter().position(|hit| *hit)
        };
        let best = all.iter().filter_map(|item| rank(&name_of(item))).min();
        all.into_iter().filter(|item| best.is_some() && rank(&name_of(item)) == best).collect()
    }
}

fn take_part(text: &str, stop_at_dot: bool) -> (String, &str) {
    let close = match text.chars().next() {
        Some('[') => Some(']'),
        Some('"') => Some('"'),
        _ => None,
    };
    if let Some(close) = close {
        let mut part = String::new();
        let mut characters = text.char_indices().skip(1).peekable();
        while let Some((at, character)) = characters.next() {
            if character == close && characters.next_if(|(_, next)| *next == close).is_none() {
                return (part, &text[at + 1..]);
            }
            part.push(character);
        }
    }
    let end = text.find('.').filter(|_| stop_at_dot).unwrap_or(text.len());
    (text[..end].trim_end().to_owned(), &text[end..])
}

/// The spelling that [`TableName::split`] reads back.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |part: &str| {
            if part.contains('.') || part.starts_with(['[', '"']) || part.trim() != part {
                format!("[{}]", part.replace(']', "]]"))
            } else {
                part.to_owned()
            }
        };
        if !self.schema.is_empty() {
            write!(f, "{}.", part(&self.schema))?;
        }
        f.write_str(&part(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_parts_keep_their_dots() {
        assert_eq!(TableName::split(" [a.b].[c]]d] "), (Some("a.b".into()), "c]d".into()));
        assert_eq!(TableName::split("\"ODS\".Customer"), (Some("ODS".into()), "Customer".into()));
        assert_eq!(TableName::split("Customer"), (None, "Customer".into()));
    }

    #[test]
    fn an_exact_spelling_wins() {
        let all = || vec![TableName::new("ODS", "a"), TableName::new("ODS", "A")];
        assert_eq!(TableName::matching("ODS.A", all(), Clone::clone), [TableName::new("ODS", "A")]);
        assert_eq!(TableName::matching("ods.a", all(), Clone::clone).len(), 2);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_printed_name_reads_back(schema in r#"[a\[\]". é]{1,5}"#, name in r#"[a\[\]". é]{1,5}"#) {
            let printed = TableName::new(&schema, &name).to_string();
            assert_eq!(TableName::split(&printed), (Some(schema), name));
        }
    }
}
