//! A bare bulk insert: copies a table, from memory, into a new one with the same primary key.
//! Takes the table, and prints the seconds of the insert alone.

use tidemark_core::model::{SqlType, TableName};
use tidemark_core::warehouse::{self, Warehouse};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let table = std::env::args().nth(1).ok_or("usage: bulk TABLE")?;
    let driver = warehouse::driver(&std::env::var("TIDEMARK_WAREHOUSE")?, Default::default())?;
    let mut session = Warehouse::new(driver).session().await?;
    let (dialect, shape) = (session.dialect, session.shape(&TableName::in_schema_or(&table, "dbo")).await?);
    let types: Vec<SqlType> = shape.columns.iter().map(|column| column.ty.clone()).collect();
    let columns: Vec<String> =
        types.iter().enumerate().map(|(at, ty)| format!("c{at} {}", dialect.work_type(ty))).collect();
    session.batch(&format!("CREATE TABLE {table}_Bulk ({}, PRIMARY KEY (c0))", columns.join(", "))).await?;
    let rows = session.query(format!("SELECT {} FROM {table}", dialect.read_all(&shape.columns))).await?;

    let start = std::time::Instant::now();
    session
        .insert(&format!("{table}_Bulk"), &types, rows.into_iter().map(|row| row.values).collect())
        .await?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
