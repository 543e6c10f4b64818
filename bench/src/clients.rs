//! Building the clients, and running them against the mock.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use harness::{Figures, Workload};
use tokio::process::Command;

use crate::mock::Mock;

pub const PEERS: [&str; 4] = ["rig", "autoagents", "adk", "swiftide"];

/// Two of the peers declare a newer Rust than they need.
pub const ANY_RUST: &str = "--ignore-rust-version";
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn cargo(client: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or(format!("{ROOT}/target").into());
    command
        .args(arguments)
        .current_dir(format!("{ROOT}/clients/{client}"))
        .env("CARGO_TARGET_DIR", target);
    command
}

pub async fn output(command: &mut Command) -> Result<String> {
    let output =
        command.stderr(Stdio::inherit()).stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    ensure!(output.status.success(), "{:?} failed", command.as_std());
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds one client alone, so that no other's features change it.
pub async fn build(client: &str, features: &str) -> Result<PathBuf> {
    let mut command = cargo(
        client,
        &[
            "build",
            "-q",
            ANY_RUST,
            "--features",
            features,
            "--message-format",
            "json-render-diagnostics",
        ],
    );
    let messages = output(command.args((!cfg!(debug_assertions)).then_some("--release"))).await?;
    let executable = |line| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    };
    messages.lines().rev().find_map(executable).context("cargo built no program")
}

pub async fn run(client: &PathBuf, workload: &Workload) -> Result<String> {
    let mut command = Command::new(client);
    if workload.tls {
        command.env("SSL_CERT_FILE", crate::tls::CERTIFICATE).env_remove("SSL_CERT_DIR");
    }
    output(command.env("NO_PROXY", "127.0.0.1").arg(serde_json::to_string(workload)?)).await
}

/// Each client's median of three, taken in turns, and the bytes that its workload moved.
pub async fn measure(
    clients: &[&PathBuf],
    mut workload: Workload,
) -> Result<Vec<(Figures, usize)>> {
    let (mock, server) = Mock::start(&mut workload)?;
    let mut samples = vec![Vec::new(); clients.len()];
    for _ in 0..3 {
        for (client, samples) in clients.iter().zip(&mut samples) {
            let figures: Figures = serde_json::from_str(&run(client, &workload).await?)?;
            samples.push((figures, mock.take_traffic()));
        }
    }
    server.abort();
    let medians = |samples: Vec<(Figures, usize)>| {
        let of = |figure: fn(&Figures) -> f64| {
            median(samples.iter().map(|sample| figure(&sample.0)).collect())
        };
        (
            Figures {
                cpu_ms: of(|f| f.cpu_ms),
                wall_ms: of(|f| f.wall_ms),
                peak_mib: of(|f| f.peak_mib),
            },
            samples[0].1,
        )
    };
    Ok(samples.into_iter().map(medians).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
