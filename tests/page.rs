//! The web page in headless Chromium. Its screenshots land in target/tmp.

use crate::support::browser::Browser;
use crate::support::server::Server;
use crate::support::*;

tests!(browser on Sqlite: a_bad_load_is_rolled_back_through_the_page);

async fn warehouse(world: &World) {
    for (name, rows) in [("Invoice", 9000), ("Product", 2400), ("<b>x</b>", 300)] {
        world.old_table(name, rows).await;
    }
    world.staged_table("Customer", json!({ "loadType": "delta", "deltaColumn": "Modified" })).await;
    for (day, rows) in [(1, 3000), (2, 400), (3, 900), (4, 300)] {
        world
            .load("Customer", &format!("SELECT n, {day}, NULL, {day} FROM {}", fixtures::numbers(rows)))
            .await;
    }
    world.enable_purge().await;
    world.create_trigger("Product", "DELETE").await;
    world.fail(&world.archive_run().await).await;
}

async fn a_bad_load_is_rolled_back_through_the_page(world: World) {
    warehouse(&world).await;
    let (server, browser) =
        (Server::start(&world, &["--key", "0123456789abcdef"]).await, Browser::start().await);
    browser.open(&format!("{}/?code=0123456789abcdef", server.origin)).await;
    assert!(browser.has("//a[text()='ODS.<b>x</b>']").await && !browser.has("//b[text()='x']").await);
    browser.screenshot("overview").await;

    browser.click("//a[text()='Health']").await;
    browser.wait_for("//*[contains(text(), 'drop the trigger')]").await;
    browser.screenshot("health").await;
    browser.click("//a[text()='Runs']").await;
    browser.wait_for("//a[contains(@href, '/run?')]").await;
    browser.screenshot("runs").await;
    browser.click("//a[contains(@href, '/run?')]").await;
    browser.wait_for("//*[@id='retry']").await;
    browser.screenshot("run").await;
    world.sql("DROP TRIGGER [ODS].[Watch]").await;
    browser.click("//*[@id='retry']").await;
    browser.wait_for("//*[@id='state' and text()='succeeded']").await;

    browser.click("//a[text()='Tables']").await;
    browser.click("//a[text()='ODS.Customer']").await;
    browser.click("//option[text()='BUSINESS']").await;
    browser.fill("retention", "5 years").await;
    browser.fill("column", "Amount").await;
    browser.click("//*[@id='save']").await;
    browser.wait_for("//*[@role='alert' and contains(text(), 'must be a date')]").await;
    browser.screenshot("table").await;
    browser.fill("column", "day").await;
    browser.click("//*[@id='save']").await;
    browser.wait_for("//*[@role='alert' and contains(text(), 'Saved')]").await;

    browser.click("//button[@name='before_load']").await;
    browser.fill("reason", "wrong limits").await;
    browser.screenshot("plan").await;
    assert_eq!(world.count("[ODS].[Customer] WHERE Amount = 4").await, 300);
    browser.click("//*[@id='confirm']").await;
    browser.wait_for("//*[@id='state' and text()='succeeded']").await;
    browser.close().await;
    assert_eq!(
        (world.count("[ODS].[Customer] WHERE Amount = 4").await, world.watermark("Customer").await.as_str()),
        (0, "3")
    );
}
