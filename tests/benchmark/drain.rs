//! The server's own speed: reads a table's matching rows as a copy does, and drops them.
//! Takes the table and a condition, and prints the seconds from connecting to the last row.

use tidemark_core::format::Layout;
use tidemark_core::model::TableName;
use tidemark_core::warehouse::{self, Warehouse};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, table, condition] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: drain TABLE CONDITION".into());
    };
    let driver = warehouse::driver(&std::env::var("TIDEMARK_WAREHOUSE")?, Default::default())?;
    let mut session = Warehouse::new(driver.clone()).session().await?;
    let shape = session.shape(&TableName::in_schema_or(table, "dbo")).await?;
    let select =
        format!("SELECT {} FROM {table} WHERE {condition}", session.dialect.read_all(&shape.columns));

    let (start, (sender, mut receiver)) = (std::time::Instant::now(), tokio::sync::mpsc::channel(8));
    let dropping = async { while receiver.recv().await.is_some() {} };
    tokio::join!(driver.export(&select, Layout::of(&shape)?, sender), dropping).0?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
