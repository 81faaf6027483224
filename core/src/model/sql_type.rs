use std::fmt;

use serde::{Deserialize, Serialize};

/// Characters or bytes; `None` is `(max)`.
pub type Length = Option<u16>;

/// A column's type. It is written and stored in T-SQL's spelling.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum SqlType {
    Bit,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Real,
    Float,
    Decimal(u8, u8),
    SmallMoney,
    Money,
    Date,
    Time(u8),
    SmallDateTime,
    DateTime,
    DateTime2(u8),
    DateTimeOffset(u8),
    Char(u16),
    VarChar(Length),
    NChar(u16),
    NVarChar(Length),
    Text,
    NText,
    Xml,
    Binary(u16),
    VarBinary(Length),
    Image,
    RowVersion,
    Guid,
    /// SQLite's NUMERIC affinity: a double, which reads as an integer when it is whole.
    Number,
    /// A date in SQLite, which is text in whichever spelling it was stored.
    DateText,
    Unsupported(String),
}

use SqlType::*;

const PLAIN: [(&str, SqlType); 20] = [
    ("bit", Bit),
    ("tinyint", TinyInt),
    ("smallint", SmallInt),
    ("int", Int),
    ("bigint", BigInt),
    ("real", Real),
    ("float", Float),
    ("smallmoney", SmallMoney),
    ("money", Money),
    ("date", Date),
    ("smalldatetime", SmallDateTime),
    ("datetime", DateTime),
    ("text", Text),
    ("ntext", NText),
    ("xml", Xml),
    ("image", Image),
    ("rowversion", RowVersion),
    ("uniqueidentifier", Guid),
    ("number", Number),
    ("datetext", DateText),
];

impl SqlType {
    /// From a catalogue's description. A negative `size` is `(max)`.
    pub fn from_parts(name: &str, size: i64, scale: i64) -> Self {
        let length = u16::try_from(size).ok();
        let (Ok(scale), name) = (u8::try_from(scale), name.to_lowercase()) else {
            return Unsupported(name.to_owned());
        };
        match (name.as_str(), length) {
            ("decimal" | "numeric", Some(digits @ 1..=38)) => Decimal(digits as u8, scale),
            ("time", _) => Time(scale),
            ("datetime2", _) => DateTime2(scale),
            ("datetimeoffset", _) => DateTimeOffset(scale),
            ("char", Some(length)) => Char(length),
            ("nchar", Some(length)) => NChar(length),
            ("binary", Some(length)) => Binary(length),
            ("varchar", _) => VarChar(length),
            ("nvarchar", _) => NVarChar(length),
            ("varbinary", _) => VarBinary(length),
            ("timestamp", _) => RowVersion,
            _ => PLAIN.into_iter().find(|(word, _)| *word == name).map_or(Unsupported(name), |p| p.1),
        }
    }

    pub fn is_date(&self) -> bool {
        matches!(self, Date | SmallDateTime | DateTime | DateTime2(_) | DateTimeOffset(_) | DateText)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Bit | TinyInt | SmallInt | Int | BigInt)
    }

    /// Whether `ORDER BY`, `MAX` and `<` take it, and agree with one another.
    pub fn is_sortable(&self) -> bool {
        !matches!(self, Bit | Real | Float | Text | NText | Xml | Image | Unsupported(_))
    }

    /// Digits in all, and after the point.
    pub fn decimal_digits(&self) -> Option<(u8, u8)> {
        Some(match *self {
            Bit => (1, 0),
            TinyInt => (3, 0),
            SmallInt => (5, 0),
            Int => (10, 0),
            BigInt => (19, 0),
            SmallMoney => (10, 4),
            Money => (19, 4),
            Decimal(precision, scale) => (precision, scale),
            _ => return None,
        })
    }

    pub fn text_length(&self) -> Option<Length> {
        match *self {
            Char(length) | NChar(length) => Some(Some(length)),
            VarChar(length) | NVarChar(length) => Some(length),
            Text | NText | Xml => Some(None),
            _ => None,
        }
    }

    pub fn binary_length(&self) -> Option<Length> {
        match *self {
            Binary(length) => Some(Some(length)),
            VarBinary(length) => Some(length),
            RowVersion => Some(Some(8)),
            Image => Some(None),
            _ => None,
        }
    }

    pub fn is_code_page_text(&self) -> bool {
        matches!(self, Char(_) | VarChar(_) | Text)
    }

    /// Whether every value of `other` fits this type.
    pub fn holds(&self, other: &Self) -> bool {
        let longer = |a: Length, b: Length| a.is_none_or(|a| b.is_some_and(|b| a >= b));
        if let (Some((p, s)), Some((q, t))) = (self.decimal_digits(), other.decimal_digits()) {
            // An integer or money type does not reach the top of its last digit.
            let spare = u8::from(!matches!(self, Decimal(..)) && self != other);
            return s >= t && p - s >= q - t + spare;
        }
        if let (Some(a), Some(b)) = (self.text_length(), other.text_length()) {
            let same_letters = other.is_code_page_text() || !self.is_code_page_text();
            return longer(a, b) && same_letters && (*self != Xml || *other == Xml);
        }
        if let (Some(a), Some(b)) = (self.binary_length(), other.binary_length()) {
            return longer(a, b);
        }
        match (self, other) {
            (Float, Real | SmallInt | TinyInt | Int) | (DateTime, SmallDateTime) => true,
            (Float, Number) | (Number, Float) => true,
            (Time(a), Time(b)) | (DateTime2(a), DateTime2(b)) => a >= b,
            (DateTimeOffset(a), DateTimeOffset(b)) => a >= b,
            (DateTime2(_), Date | SmallDateTime) => true,
            (DateTime2(scale), DateTime) => *scale >= 3,
            _ => self == other,
        }
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |length: &Length| length.map_or("max".to_owned(), |n| n.to_string());
        match self {
            Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Time(scale) => write!(f, "time({scale})"),
            DateTime2(scale) => write!(f, "datetime2({scale})"),
            DateTimeOffset(scale) => write!(f, "datetimeoffset({scale})"),
            Char(n) => write!(f, "char({n})"),
            NChar(n) => write!(f, "nchar({n})"),
            Binary(n) => write!(f, "binary({n})"),
            VarChar(n) => write!(f, "varchar({})", length(n)),
            NVarChar(n) => write!(f, "nvarchar({})", length(n)),
            VarBinary(n) => write!(f, "varbinary({})", length(n)),
            Unsupported(name) => f.write_str(name),
            plain => f.write_str(PLAIN.iter().find(|(_, ty)| ty == plain).map_or("", |p| p.0)),
        }
    }
}

impl From<SqlType> for String {
    fn from(ty: SqlType) -> Self {
        ty.to_string()
    }
}

impl From<String> for SqlType {
    fn from(text: String) -> Self {
        let (name, arguments) = text.trim_end_matches(')').split_once('(').unwrap_or((&text, "0"));
        let number = |text: &str| text.parse().unwrap_or(-1);
        let (size, scale) = arguments.split_once(',').unwrap_or((arguments, arguments));
        let has_scale = matches!(name, "decimal" | "time" | "datetime2" | "datetimeoffset");
        Self::from_parts(name, number(size), if has_scale { number(scale) } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_type_reads_back() {
        let sized = [Decimal(38, 20), Time(7), DateTime2(0), NVarChar(None), VarChar(Some(8000))];
        for ty in PLAIN.into_iter().map(|(_, ty)| ty).chain(sized) {
            assert_eq!(SqlType::from(ty.to_string()), ty);
        }
    }

    #[test]
    fn widening_holds_and_narrowing_does_not() {
        for (wide, narrow) in [
            (BigInt, Int),
            (Decimal(19, 4), Money),
            (Money, SmallMoney),
            (Decimal(20, 4), Decimal(18, 2)),
            (NVarChar(Some(5)), VarChar(Some(5))),
            (VarBinary(None), Binary(8)),
            (DateTime2(7), DateTime),
        ] {
            assert!(wide.holds(&narrow), "{wide} holds {narrow}");
            assert!(!narrow.holds(&wide), "{narrow} does not hold {wide}");
        }
        assert!(!Decimal(18, 4).holds(&Decimal(18, 2)));
        assert!(!NVarChar(None).holds(&Int));
    }
}
