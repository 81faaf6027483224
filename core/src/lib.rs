//! Tidemark keeps the SCD2 history of a SQL warehouse small and correctable.
//!
//! Each module imports only from those above it in this list.

mod error;

pub mod clock;

pub mod model;

pub mod credential;

pub mod lake;

pub mod format;

pub mod warehouse;

pub mod control;

pub mod history;

pub mod rule;

mod watermark;

pub mod archive;

pub mod load;

pub mod rollback;

pub mod tables;

pub mod plan;

pub mod health;

pub mod run;

pub use error::{Error, ErrorKind, Result};

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
