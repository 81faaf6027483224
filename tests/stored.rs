//! What a release has stored opens whole in every later one. `stored/1` is a warehouse and a lake
//! in format 1, with purged rows, purge memory and a rollback that can be undone. Never change it.

use tidemark_core::archive::{self, binding};

use crate::support::fixtures::STATE;
use crate::support::*;

#[test]
fn format_1_opens_whole() {
    block_on(async || {
        let (world, stored) =
            (World::on(Site::new(Backend::Sqlite).await), repository().join("tests/stored/1"));
        output_of(tokio::process::Command::new("cp").arg("-R").arg(stored.join("lake")).arg(&world.lake))
            .await;
        world.sql(&std::fs::read_to_string(stored.join("warehouse.sql")).unwrap()).await;
        world.cli(&["init"]).await;
        world.clock.set("2030-01-01T00:00:00Z".parse().unwrap());
        binding::rebind(&world.context, "tester", false).await.unwrap();

        let verified = archive::verify(&world.context, None, false).await.unwrap();
        assert_eq!((verified.files, verified.problems), (4, vec![]));
        world.run(RunKind::Undo, "Orders").await;
        world.run(RunKind::Archive, "Orders").await;
        let whole = ["1|10|1", "2|20|0", "2|21|1", "3|30|1"];
        assert_eq!(world.view("Orders", STATE).await, whole);
        // The stored hashes and the remembered rule still hold.
        let load = world.load("Orders", "(1, 10, '2010-01-01', 1), (2, 21, '2026-01-01', 2)").await;
        assert_eq!([&load["blockedRows"], &load["changedRows"], &load["newRows"]], [1, 0, 0]);
        world.run(RunKind::Restore, "Orders").await;
        assert_eq!(world.live("Orders", STATE).await, whole);
    });
}
