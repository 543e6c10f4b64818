//! A server of one test's own, on loopback, from the programs on `PATH`.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use amphi_postgres::Store;
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

const NOBODY: u32 = 65534;

pub struct Server {
    folder: TempDir,
    /// Postgres refuses to run as root.
    is_root: bool,
    pub port: u16,
}

impl Server {
    pub fn start() -> Self {
        let server = Self::create();
        server.control("start");
        server
    }

    /// One that is not started yet.
    pub fn create() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder, is_root, port };
        server.run("initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync");
        server.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''"
        ));
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn configure(&self, lines: &str) {
        let path = self.path("data/postgresql.conf");
        fs::write(&path, fs::read_to_string(&path).unwrap() + lines + "\n").unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.folder).env("HOME", self.folder.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs a program in the server's folder, as its user.
    pub fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap_or_else(|why| panic!("{line}: {why}"));
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        assert!(output.status.success(), "{line}: {output:?}\n{log}");
    }

    /// `start`, or `stop` as a crash would.
    pub fn control(&self, action: &str) {
        self.run(&format!("pg_ctl -D data -l log -m immediate -w {action}"));
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    pub async fn store(&self) -> Store {
        Store::connect(self.url()).await.unwrap()
    }

    pub async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    pub async fn execute(&self, sql: &str) {
        self.client().await.batch_execute(sql).await.unwrap();
    }

    /// The number of rows that a query gives.
    pub async fn count(&self, sql: &str) -> usize {
        self.client().await.query(sql, &[]).await.unwrap().len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl -D data -m immediate -w stop").output();
    }
}

pub fn url_at(port: u16) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/postgres")
}
