//! Where things go in the lake.

use crate::clock::Timestamp;
use crate::model::TableName;

pub const ARCHIVE: &str = "archive";
pub const RETIRED: &str = "retired";
pub const OWNERS: &str = "_tidemark/owners";

/// Leaves room in a file system's 255 bytes for the rest of a file's name.
const LONGEST_PART: usize = 100;

/// A name as one part of a path. It holds no separator, wildcard or dot, and does not begin with
/// the `_` that makes SQL's reader skip a file.
fn part(name: &str) -> String {
    let mut part = String::new();
    for (at, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphanumeric() || byte == b'-' || (byte == b'_' && at > 0) {
            part.push(byte.into());
        } else {
            part.push_str(&format!("~{byte:02X}"));
        }
    }
    if part.is_empty() || part.len() > LONGEST_PART {
        part.truncate(LONGEST_PART - 10);
        part.push_str(&format!("~~{}", &blake3::hash(name.as_bytes()).to_hex()[..8]));
    }
    part
}

/// `<Source>/<TargetSchema>/<Target>`, different from all of `taken` even where case is ignored.
pub fn table_folder(source: &str, table: &TableName, taken: &[String]) -> String {
    let plain = format!("{}/{}/{}", part(source), part(&table.schema), part(&table.name));
    let mut folder = plain.clone();
    for number in 2.. {
        if !taken.iter().any(|other| other.eq_ignore_ascii_case(&folder)) {
            break;
        }
        folder = format!("{plain}~~{number}");
    }
    folder
}

pub fn archive_folder(folder: &str) -> String {
    format!("{ARCHIVE}/{folder}")
}

pub fn archive_file(folder: &str, now: Timestamp, part: &str, layout: &str) -> String {
    let (month, stamp) = (now.format("%Y/%m"), now.format("%Y%m%dT%H%M%SZ"));
    format!("{ARCHIVE}/{folder}/{month}/{}-{stamp}-{part}-{layout}.parquet", file_name(folder))
}

/// Matches every archive file of one layout.
pub fn archive_pattern(folder: &str, layout: &str) -> String {
    format!("{ARCHIVE}/{folder}/*/*/*-{layout}.parquet")
}

pub fn retired(archive_path: &str) -> String {
    format!("{RETIRED}{}", archive_path.strip_prefix(ARCHIVE).unwrap_or(archive_path))
}

/// Says that a purge from this file was begun. It outlives a restore of the database.
pub fn purge_mark(archive_path: &str) -> String {
    format!("_tidemark/purged/{}.txt", blake3::hash(archive_path.as_bytes()).to_hex())
}

pub fn undo_file(folder: &str, rollback: uuid::Uuid, part: &str) -> String {
    format!("rollback/{folder}/{rollback}/{part}.parquet")
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_stay_one_part_each() {
        let folder = table_folder("..", &TableName::new("_a b", "é/*"), &[]);
        assert_eq!(folder, "~2E~2E/~5Fa~20b/~C3~A9~2F~2A");
        assert_eq!(part(&"é".repeat(128)).len(), LONGEST_PART);
        assert_ne!(part(&"é".repeat(128)), part(&"é".repeat(127)));
    }

    #[test]
    fn two_tables_never_share_a_folder() {
        let taken = ["erp/ODS/Customer".to_owned()];
        assert_eq!(table_folder("erp", &TableName::new("ODS", "customer"), &taken), "erp/ODS/customer~~2");
    }
}
