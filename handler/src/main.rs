//! `tidemark`: the command line, the HTTP server and the Azure Functions custom handler.

mod api;
mod app;
mod cli;
mod host;
mod logging;
mod show;
mod web;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command_line = <cli::CommandLine as clap::Parser>::parse();
    // At least two threads, so that signs of life go out on a one-core instance too.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.expect("the system gives a process threads");
    let status = runtime.block_on(Box::pin(cli::main(command_line)));
    runtime.shutdown_background();
    status
}
