//! The command line.

mod arguments;
mod demo;
mod inspect;
mod output;
mod runs;
mod set_up;
mod tables;

use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use serde_json::json;
use tidemark_core::control::Context;
use tidemark_core::run::Engine;
use tidemark_core::warehouse::with_retries;
use tidemark_core::{ErrorKind, Result};

pub use arguments::CommandLine;

use self::arguments::{Command, LakeCommand};
use self::output::Report;
use crate::{api, host, logging};

/// One command's surroundings.
struct Terminal {
    context: Arc<Context>,
    engine: Arc<Engine>,
    actor: String,
    json: bool,
}

fn actor() -> String {
    let user = std::env::var("USER").or_else(|_| std::env::var("USERNAME"));
    format!("{} (command line)", user.as_deref().unwrap_or("unknown"))
}

pub async fn main(command_line: CommandLine) -> ExitCode {
    let json = command_line.json;
    match dispatch(command_line).await {
        Ok(report) => report.print(json),
        Err(error) => {
            if json {
                Report::new(&json!({ "error": error.message, "kind": error.kind }), "").print(true);
            }
            eprintln!("error: {}", output::printable(&error.message));
            ExitCode::from(if matches!(error.kind, ErrorKind::Invalid | ErrorKind::NotFound) { 2 } else { 1 })
        }
    }
}

async fn dispatch(CommandLine { command, connections, json, verbose }: CommandLine) -> Result<Report> {
    match command {
        Command::Host(_) | Command::Serve(_) => logging::for_server(),
        _ => logging::for_terminal(verbose),
    }
    let open = async || {
        let context = connections.context()?;
        // A paused serverless database takes about a minute to wake.
        with_retries(|| context.warehouse.session()).await?;
        Ok::<_, tidemark_core::Error>(Terminal {
            engine: Engine::local(context.clone(), connections.tiers()?),
            context,
            actor: actor(),
            json,
        })
    };
    match command {
        Command::Demo { directory } => demo::demo(directory).await,
        Command::Plan(arguments) => inspect::plan(&open().await?, arguments).await,
        Command::Init(arguments) => set_up::init(&connections, arguments).await,
        Command::Table(command) => tables::table(&open().await?, command).await,
        Command::Config(command) => set_up::config(&open().await?, command).await,
        Command::Setting(command) => set_up::setting(&open().await?, command).await,
        Command::Archive { request, dry_run: true } => runs::preview(&open().await?, &request).await,
        Command::Archive { request, .. } => runs::archive(&open().await?, &request).await,
        Command::Load { table, allow_empty } => runs::load(&open().await?, &table, allow_empty).await,
        Command::Rollback { table, request, dry_run, yes } => {
            runs::rollback(&open().await?, &table, &request, dry_run, yes).await
        }
        Command::Undo { table, yes } => runs::undo(&open().await?, &table, yes).await,
        Command::Restore { table, yes } => runs::restore(&open().await?, &table, yes).await,
        Command::Unblock { table } => tables::unblock(&open().await?, &table).await,
        Command::Verify { table, repair } => inspect::verify(&open().await?, table.as_deref(), repair).await,
        Command::Check => inspect::check(&open().await?).await,
        Command::Status { run } => inspect::status(&open().await?, run.as_deref()).await,
        Command::Retry { run } => runs::retry(&open().await?, &run).await,
        Command::Cancel { run } => runs::cancel(&open().await?, &run).await,
        Command::Lake(LakeCommand::Rebind { force }) => set_up::rebind(&open().await?, force).await,
        Command::Query { sql } => inspect::query(&open().await?, &sql).await,
        Command::Serve(arguments) => api::serve(&connections, arguments).await.map(|()| Report::new(&(), "")),
        Command::Host(arguments) => {
            host::serve(connections.clone(), arguments).await.map(|()| Report::new(&(), ""))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "tidemark", &mut script);
            let script = String::from_utf8_lossy(&script);
            Ok(Report::new(&script, &script))
        }
    }
}
