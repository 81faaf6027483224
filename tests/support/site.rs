//! An empty warehouse and lake, and the real binary pointed at them.

use std::process::Stdio;

use tokio::process::Command;

use super::{azurite, output_of, service};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Backend {
    /// With a folder as its lake.
    Sqlite,
    /// With Azurite as its lake.
    TSql,
}

pub struct Site {
    pub backend: Backend,
    pub warehouse: String,
    pub lake: String,
    pub folder: tempfile::TempDir,
    database: Option<String>,
}

/// Babelfish cannot create or drop two databases at once.
fn on_server(sql: &str) -> std::process::Output {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut command = Site::program(env!("CARGO_BIN_EXE_tidemark"));
    command.env("TIDEMARK_WAREHOUSE", service("TIDEMARK_TEST_SQL")).args(["query", sql]);
    command.as_std_mut().output().unwrap()
}

impl Site {
    pub async fn new(backend: Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let inside = |name: &str| folder.path().join(name).display().to_string();
        if backend == Backend::Sqlite {
            return Self {
                backend,
                warehouse: inside("warehouse.db"),
                lake: inside("lake"),
                folder,
                database: None,
            };
        }
        let database = format!("tidemark_{:.10}", uuid::Uuid::new_v4().simple().to_string());
        let created = on_server(&format!("CREATE DATABASE {database}"));
        assert!(created.status.success(), "{}", String::from_utf8_lossy(&created.stderr));
        // Azure SQL's default. Babelfish has no such option, and always reads snapshots.
        on_server(&format!("ALTER DATABASE {database} SET READ_COMMITTED_SNAPSHOT ON"));
        let warehouse = format!("{};Database={database}", service("TIDEMARK_TEST_SQL"));
        let lake = format!("{}?{}", azurite::container().await, azurite::sas());
        Self { backend, warehouse, lake, folder, database: Some(database) }
    }

    /// No setting of the developer's own reaches the product.
    pub fn program(path: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(path);
        let kept = ["PATH", "SSL_CERT_FILE", "SYSTEMROOT", "TMPDIR"];
        command.env_clear().envs(std::env::vars().filter(|(name, _)| kept.contains(&name.as_str())));
        command.env("USER", "tester").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub fn connected(&self, path: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Self::program(path);
        command.env("TIDEMARK_WAREHOUSE", &self.warehouse).env("TIDEMARK_LAKE", &self.lake);
        command.current_dir(self.folder.path());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.connected(env!("CARGO_BIN_EXE_tidemark"));
        command.args(arguments);
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> String {
        output_of(&mut self.command(arguments)).await
    }

    pub async fn cli_json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&output_of(self.command(arguments).arg("--json")).await).unwrap()
    }

    /// Returns all that the command printed.
    pub async fn cli_fails(&self, status: i32, arguments: &[&str]) -> String {
        Self::failure_of(status, &mut self.command(arguments)).await
    }

    pub async fn failure_of(status: i32, command: &mut Command) -> String {
        let output = command.output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{:?}: {text}", command.as_std().get_args());
        text
    }

    /// Tests write T-SQL, in the part of it that this can turn into SQLite's SQL.
    pub fn native(&self, sql: &str) -> String {
        let spellings = [
            ("].[", "."),
            ("(max)", ""),
            ("bigint IDENTITY PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT"),
            (" N'", " '"),
        ];
        let spellings = spellings.iter().filter(|_| self.backend == Backend::Sqlite);
        spellings.fold(sql.to_owned(), |sql, (from, to)| sql.replace(from, to))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(database) = &self.database {
            on_server(&format!("DROP DATABASE {database}"));
        }
    }
}
