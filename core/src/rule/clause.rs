//! A user's own condition. It is parsed to be sure of what it is, and then used as it was written.

use std::ops::{ControlFlow, Range};

use chrono::{NaiveDate, NaiveTime};
use sqlparser::ast::{BinaryOperator as Op, Expr, UnaryOperator, visit_expressions};
use sqlparser::dialect::MsSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::model::same_name;
use crate::warehouse::Dialect;
use crate::{Error, Result};

const LONGEST: usize = 8_000;
const DEEPEST: usize = 50;
/// A chain of operators is a deep tree too, though the parser does not count it as nesting.
const MOST_TOKENS: usize = 2_000;

const CLOCKS: [&str; 8] = [
    "getdate",
    "getutcdate",
    "sysdatetime",
    "sysutcdatetime",
    "sysdatetimeoffset",
    "now",
    "curdate",
    "today",
];
const BARE_CLOCKS: [&str; 3] = ["current_timestamp", "current_date", "current_time"];
/// These read the clock when given nothing, or `'now'`.
const SQLITE_DATES: [&str; 5] = ["date", "datetime", "julianday", "unixepoch", "strftime"];
const DICE: [&str; 5] = ["newid", "rand", "random", "randomblob", "crypt_gen_random"];

/// Their first argument is a date part or a type.
const TAKE_A_KEYWORD: [&str; 8] =
    ["DATEADD", "DATEDIFF", "DATEDIFF_BIG", "DATENAME", "DATEPART", "DATETRUNC", "CONVERT", "TRY_CONVERT"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Date,
    UnixSeconds,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Gap {
    Cutoff(Unit),
    Comment,
}

fn variable(name: &str) -> Option<Unit> {
    match name.to_lowercase().as_str() {
        "@cutoff" => Some(Unit::Date),
        "@cutoff_unix" => Some(Unit::UnixSeconds),
        _ => None,
    }
}

pub struct Clause {
    text: String,
    /// The parts of the text that are replaced, in order.
    gaps: Vec<(Range<usize>, Gap)>,
    expression: Expr,
    has_subquery: bool,
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the clause {cause}"))
}

impl Clause {
    pub fn parse(text: &str) -> Result<Self> {
        let too_long = || {
            refusal(format!(
                "is over {LONGEST} characters or {MOST_TOKENS} tokens; put long lists in a table"
            ))
        };
        if text.len() > LONGEST {
            return Err(too_long());
        }
        let not_one = |why: &dyn std::fmt::Display| {
            refusal(format!(
                "is not one condition ({why}); write only what would follow WHERE, such as OrderDate < @cutoff"
            ))
        };
        let tokens = Tokenizer::new(&MsSqlDialect {}, text)
            .tokenize_with_location()
            .map_err(|error| not_one(&error))?;
        let words: Vec<&Token> =
            tokens.iter().map(|it| &it.token).filter(|it| !matches!(it, Token::Whitespace(_))).collect();
        if words.len() > MOST_TOKENS {
            return Err(too_long());
        }
        refuse_changing_values(&words)?;
        let has_subquery =
            words.iter().any(|it| matches!(it, Token::Word(word) if word.keyword == Keyword::SELECT));
        let gaps = find_gaps(text, &tokens)?;
        let mut parser =
            Parser::new(&MsSqlDialect {}).with_recursion_limit(DEEPEST).with_tokens_with_locations(tokens);
        let expression = parser.parse_expr().and_then(|it| parser.expect_token(&Token::EOF).map(|_| it));
        let clause = Self {
            text: text.to_owned(),
            gaps,
            has_subquery,
            expression: expression.map_err(|error| not_one(&error))?,
        };
        if !is_condition(&clause.expression) {
            return Err(not_one(&"it compares nothing"));
        }
        if upper_bounds(&clause.expression).len() != clause.cutoffs() {
            return Err(refusal(
                "may use @cutoff only as an upper bound, as in OrderDate < @cutoff, so that a later cutoff covers an earlier one",
            ));
        }
        Ok(clause)
    }

    fn cutoffs(&self) -> usize {
        self.gaps.iter().filter(|(_, gap)| *gap != Gap::Comment).count()
    }

    pub fn has_cutoff(&self) -> bool {
        self.cutoffs() > 0
    }

    /// The columns that are compared with a cutoff as they are.
    pub(super) fn bounded_columns(&self) -> Vec<(String, Unit)> {
        let bounds = upper_bounds(&self.expression).into_iter();
        bounds.filter_map(|(bounded, unit)| Some((column_name(bounded)?, unit))).collect()
    }

    pub fn to_sql(&self, dialect: &dyn Dialect, cutoff: NaiveDate) -> String {
        let mut sql = self.text.clone();
        for (range, gap) in self.gaps.iter().rev() {
            let filling = match gap {
                Gap::Cutoff(Unit::Date) => dialect.literal(&cutoff.into()),
                Gap::Cutoff(Unit::UnixSeconds) => {
                    cutoff.and_time(NaiveTime::MIN).and_utc().timestamp().to_string()
                }
                Gap::Comment => " ".to_owned(),
            };
            sql.replace_range(range.clone(), &filling);
        }
        sql.trim().to_owned()
    }

    /// Every name that may be a column's, and whether it stands alone.
    pub fn names(&self) -> Vec<(String, bool)> {
        let mut names = Vec::new();
        let _ = visit_expressions(&self.expression, |expression| {
            match expression {
                Expr::CompoundIdentifier(parts) => {
                    names.extend(parts.last().map(|it| (it.value.clone(), false)))
                }
                Expr::Identifier(name) => names.push((name.value.clone(), true)),
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        names
    }

    /// The names in a clause that must mean the same on STAGE, and for all time.
    pub fn plain_names(&self) -> Result<Vec<String>> {
        let names: Option<Vec<String>> =
            self.names().into_iter().map(|(name, alone)| alone.then_some(name)).collect();
        names.filter(|_| !self.has_subquery).ok_or_else(|| {
            refusal("of a BUSINESS rule may name only the table's own data columns, unqualified; for a subquery use --mode closed")
        })
    }
}

/// A condition with one column under a new name. Strings, functions, types and date parts stay.
pub fn rename_column(condition: &str, old: &str, new: &str) -> String {
    let mut tokens = Tokenizer::new(&MsSqlDialect {}, condition).tokenize_with_location().unwrap_or_default();
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    let word =
        |at: Option<usize>| at.and_then(|at| tokens.get(at)).map(|it| it.token.to_string().to_uppercase());
    let mut renamed = condition.to_owned();
    for (at, TokenWithSpan { token, span }) in tokens.iter().enumerate().rev() {
        let [call, before, after] =
            [at.checked_sub(2), at.checked_sub(1), Some(at + 1)].map(|at| word(at).unwrap_or_default());
        let is_other =
            after == "(" || before == "AS" || (before == "(" && TAKE_A_KEYWORD.contains(&call.as_str()));
        if !is_other && matches!(token, Token::Word(word) if same_name(&word.value, old)) {
            let quoted = format!("\"{}\"", new.replace('"', "\"\""));
            renamed.replace_range(offset(condition, span.start)..offset(condition, span.end), &quoted);
        }
    }
    renamed
}

/// The tokenizer counts lines and characters from 1.
fn offset(text: &str, at: Location) -> usize {
    let line: usize = text.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
    line + text[line..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
}

fn refuse_changing_values(tokens: &[&Token]) -> Result<()> {
    for (at, token) in tokens.iter().enumerate() {
        let Token::Word(word) = token else { continue };
        let name = word.value.to_lowercase();
        let arguments =
            tokens[at + 1..].split_first().filter(|(first, _)| ***first == Token::LParen).map(|it| it.1);
        let reads_now = |arguments: &[&Token]| {
            let mut given = arguments.iter().take_while(|token| ***token != Token::RParen).peekable();
            given.peek().is_none()
                || given.any(|it| matches!(it, Token::SingleQuotedString(s) if s.eq_ignore_ascii_case("now")))
        };
        if (word.quote_style.is_none() && BARE_CLOCKS.contains(&name.as_str()))
            || (arguments.is_some() && CLOCKS.contains(&name.as_str()))
            || (SQLITE_DATES.contains(&name.as_str()) && arguments.is_some_and(reads_now))
        {
            return Err(refusal(format!(
                "reads the clock ({word}), so copy and purge would see different rows; compare with \
                 @cutoff or @cutoff_unix and give a --retention"
            )));
        }
        if arguments.is_some() && DICE.contains(&name.as_str()) {
            return Err(refusal(format!(
                "calls {word}, so copy and purge would see different rows; leave it out"
            )));
        }
    }
    Ok(())
}

fn find_gaps(text: &str, tokens: &[TokenWithSpan]) -> Result<Vec<(Range<usize>, Gap)>> {
    let mut gaps = Vec::new();
    for TokenWithSpan { token, span } in tokens {
        let gap = match token {
            Token::Word(word) if word.quote_style.is_none() && word.value.starts_with('@') => {
                variable(&word.value).map(Gap::Cutoff).ok_or_else(|| {
                    refusal(format!("uses {word}, but the only variables are @cutoff and @cutoff_unix"))
                })?
            }
            Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) => {
                Gap::Comment
            }
            Token::SemiColon => {
                return Err(refusal("is not one condition; leave out the ; and what follows it"));
            }
            _ => continue,
        };
        gaps.push((offset(text, span.start)..offset(text, span.end), gap));
    }
    Ok(gaps)
}

fn is_condition(expression: &Expr) -> bool {
    match expression {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } => is_condition(inner),
        Expr::BinaryOp { left, op: Op::And | Op::Or, right } => is_condition(left) && is_condition(right),
        Expr::BinaryOp { op, .. } => matches!(op, Op::Lt | Op::LtEq | Op::Gt | Op::GtEq | Op::Eq | Op::NotEq),
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => true,
        Expr::In { .. } | Expr::Between { .. } | Expr::Like { .. } => true,
        Expr::Exists { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => true,
        _ => false,
    }
}

/// The cutoffs that stand where a later one can only match more rows, each with what it bounds.
fn upper_bounds(expression: &Expr) -> Vec<(&Expr, Unit)> {
    match expression {
        Expr::Nested(inner) => upper_bounds(inner),
        Expr::BinaryOp { left, op: Op::And | Op::Or, right } => {
            [upper_bounds(left), upper_bounds(right)].concat()
        }
        Expr::BinaryOp { op: Op::Lt | Op::LtEq, left: bounded, right: bound }
        | Expr::BinaryOp { op: Op::Gt | Op::GtEq, left: bound, right: bounded }
        | Expr::Between { negated: false, expr: bounded, high: bound, .. } => match &**bound {
            Expr::Identifier(name) if name.quote_style.is_none() => {
                variable(&name.value).map(|unit| (&**bounded, unit)).into_iter().collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn column_name(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Nested(inner) => column_name(inner),
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::warehouse::TSql;

    fn sql(text: &str) -> Result<String> {
        Ok(Clause::parse(text)?.to_sql(&TSql::SQL_SERVER, "2020-01-01".parse().unwrap()))
    }

    #[test]
    fn only_cutoffs_and_comments_are_replaced() {
        assert_eq!(
            sql("[é] = N'@cutoff -- it''s' AND\r\n (Due < @CUTOFF OR @cutoff_unix >= At) -- why").unwrap(),
            "[é] = N'@cutoff -- it''s' AND\r\n (Due < CAST('2020-01-01' AS date) OR 1577836800 >= At)"
        );
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let deep = format!("{}a = 1{}", "(".repeat(200), ")".repeat(200));
        let chain = format!("a = 1{}", "+1".repeat(3000));
        for (text, cause) in [
            ("a = 1; DROP TABLE t", "not one condition"),
            ("a = 1) OR (1 = 1", "not one condition"),
            ("a = 1 UNION SELECT 1", "not one condition"),
            ("a = 1 /* open", "not one condition"),
            ("Amount", "compares nothing"),
            ("a < DATEADD(year, -1, GetDate ())", "@cutoff"),
            ("a < CURRENT_TIMESTAMP", "reads the clock"),
            ("a < date('NOW', '-1 year')", "reads the clock"),
            ("RAND() < 0.5", "different rows"),
            ("a > @cutoff", "upper bound"),
            ("NOT a < @cutoff", "upper bound"),
            ("a < @limit", "only variables"),
            (&deep, "not one condition"),
            (&chain, "tokens"),
        ] {
            let message = sql(text).unwrap_err().message;
            assert!(message.contains(cause), "{text}: {message}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 3000, ..crate::seeded() })]
        #[test]
        fn whatever_is_accepted_is_still_one_condition_in_brackets(
            text in r#"a < (@cutoff|1|'x')( AND | OR | NOT |\(|\)|'|"|\[|\]|--|/\*|\*/|\n|\r|;|é|@cutoff|b = 2| ){0,6}"#,
        ) {
            if let Ok(sql) = sql(&text) {
                assert!(Clause::parse(&format!("({sql}) AND z = 1")).is_ok(), "{text:?}");
            }
        }
    }

    #[test]
    fn a_rename_touches_only_the_column() {
        assert_eq!(
            rename_column("DATEADD(day, 1, [Day]) < CAST('day' AS day) OR\n DAY(day) = 1", "Day", "Due"),
            "DATEADD(day, 1, \"Due\") < CAST('day' AS day) OR\n DAY(\"Due\") = 1"
        );
    }
}
