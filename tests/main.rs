//! The behavioural suite. Plain `cargo test` runs what needs only Rust. The rest is marked ignored,
//! in modules named after what they need, and `tests/run` runs it.

#[macro_use]
mod support;

mod accidents;
mod api;
mod archive;
mod blocking;
mod command_line;
mod config;
mod crashes;
mod faults;
mod health;
mod host;
mod load;
mod model;
mod names;
mod page;
mod rollback;
mod rules;
mod simulation;
mod stored;
mod tiers;
mod types;
mod view;
