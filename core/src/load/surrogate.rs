//! Integer keys for business keys. A number is never handed out twice, not even after a rollback.

use super::batch::{BLOCKED, Batch, KEY};
use crate::Result;
use crate::clock::Timestamp;
use crate::control::{Record, SurrogateKey};
use crate::history::History;
use crate::warehouse::Session;

/// Returns the table's highest number.
pub async fn issue(session: &mut Session, history: &History, batch: &Batch, stamp: Timestamp) -> Result<i64> {
    let (dialect, table) = (session.dialect, &history.table);
    if !table.surrogate {
        return Ok(table.last_surrogate_key);
    }
    let mut key = table.key.0.clone();
    key.sort_by_key(|name| name.to_lowercase());
    let values: Vec<String> = key.iter().map(|name| format!("w.{}", dialect.quote(name))).collect();
    let members: Vec<(String, String)> =
        key.iter().map(|name| name.replace('.', "_")).zip(values.clone()).collect();
    let keys = SurrogateKey::table(dialect);
    let sql = format!(
        "INSERT INTO {keys} (TableId, TableName, intKey, hashKey, jsonKey, IssuedAt) \
         SELECT {id}, {}, {} + ROW_NUMBER() OVER (ORDER BY {}), w.{KEY}, {}, {} \
         FROM (SELECT b.*, ROW_NUMBER() OVER (PARTITION BY b.{KEY} ORDER BY b.{KEY}) AS tidemark_nth FROM {} b \
         WHERE b.{BLOCKED} = 0 AND NOT EXISTS (SELECT 1 FROM {keys} k WHERE k.TableId = {id} AND k.hashKey = b.{KEY})) w \
         WHERE w.tidemark_nth = 1",
        dialect.text(&table.name().to_string()),
        table.last_surrogate_key,
        values.join(", "),
        dialect.json_object(&members),
        dialect.literal(&stamp.into()),
        batch.table,
        id = table.id,
    );
    Ok(table.last_surrogate_key + session.execute(sql).await?)
}
