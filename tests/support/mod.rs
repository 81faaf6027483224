pub mod azurite;
pub mod browser;
pub mod cloud;
pub mod faults;
pub mod fixtures;
pub mod host;
pub mod openrowset;
pub mod proxy;
pub mod server;
mod site;
mod world;

pub use serde_json::json;
pub use site::{Backend, Site};
pub use tidemark_core::control::RunKind;
pub use world::{Worker, World};

/// Makes tests of functions that take a [`World`], in a module that is named after what they need.
macro_rules! tests {
    (both: $($name:ident),+ $(; sqlite: $($lite:ident),+)? $(; tsql: $($server:ident),+)? $(,)?) => {
        tests!(sqlite: $($name),+ $($(, $lite)+)?);
        tests!(tsql: $($name),+ $($(, $server)+)?);
    };
    (sqlite: $($name:ident),+ $(,)?) => {
        tests!(@ sqlite, Sqlite, [cfg(test)], $($name),+);
    };
    ($needs:ident: $($name:ident),+ $(,)?) => {
        tests!($needs on TSql: $($name),+);
    };
    ($needs:ident on $backend:ident: $($name:ident),+ $(,)?) => {
        tests!(@ $needs, $backend, [ignore = "needs the services that tests/run starts"], $($name),+);
    };
    (@ $module:ident, $backend:ident, [$mark:meta], $($name:ident),+) => {
        mod $module {$(
            #[test]
            #[$mark]
            fn $name() {
                use $crate::support::{Backend, World, block_on};
                block_on(async || super::$name(World::new(Backend::$backend).await).await);
            }
        )+}
    };
}

/// Runs on a large stack, since a stalled worker has its successors' calls nested in its own.
pub fn block_on<T: Send>(test: impl AsyncFnOnce() -> T + Send) -> T {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test());
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name(name).stack_size(64 << 20).spawn_scoped(scope, run);
        thread.unwrap().join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected '{words}' in: {text}");
}

/// A count that the environment can raise, for the long form of a test.
pub fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

pub fn service(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use tests/run"))
}

pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub async fn pause(milliseconds: u64) {
    tokio::time::sleep(std::time::Duration::from_millis(milliseconds)).await;
}

/// Waits for something that another process does.
pub async fn until(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened().await {
        assert!(start.elapsed().as_secs() < 240, "gave up waiting until {what}");
        pause(20).await;
    }
}

/// Runs a program to its end, and returns what it printed.
pub async fn output_of(command: &mut tokio::process::Command) -> String {
    let output = command.output().await.unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{:?} failed:\n{out}\n{err}", command.as_std().get_args());
    out
}
