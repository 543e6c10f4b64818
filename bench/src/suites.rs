//! The workloads, and the tables that they print.

use anyhow::Result;
use harness::{Figures, Workload};

use crate::clients::{PEERS, build, measure, run};
use crate::mock::Mock;

fn short_runs(runs: usize) -> Workload {
    let provider = "openai-chat:gpt-4o".into();
    Workload {
        runs,
        rounds: 3,
        calls_per_round: 1,
        deltas: 50,
        argument_bytes: 24,
        result_bytes: 64,
        tools: 10,
        provider,
        ..Workload::default()
    }
}

fn long_run(rounds: usize) -> Workload {
    Workload { rounds, result_bytes: 4096, ..short_runs(1) }
}

fn long_answer(deltas: usize) -> Workload {
    Workload { rounds: 0, deltas, ..short_runs(1) }
}

fn big_argument(argument_bytes: usize) -> Workload {
    Workload { rounds: 1, deltas: 1, argument_bytes, ..short_runs(1) }
}

/// Production's shape: TLS, threads, and tokens that come one at a time.
fn paced(runs: usize) -> Workload {
    let (concurrent, tls, multi_thread) = (true, true, true);
    Workload {
        concurrent,
        tls,
        multi_thread,
        deltas: 200,
        delay_ms: 200,
        pace_ms: 20,
        ..short_runs(runs)
    }
}

/// Amphi beside the peers and the floor, over Chat Completions, which they all speak.
pub async fn peers(filter: &str) -> Result<()> {
    let names = [&["amphi", "floor"][..], &PEERS].concat();
    let mut clients = Vec::new();
    for name in &names {
        clients.push(build(name, if *name == "amphi" { "http2" } else { "" }).await?);
    }
    let mut bars = Vec::new();
    println!(
        "| Workload | {} | Amphi / best peer |\n|---{}|",
        names.join(" | "),
        "|--:".repeat(names.len() + 1)
    );
    for (name, workload, shows_memory) in [
        ("2,000 short runs", short_runs(2000), false),
        ("One run of 200 rounds", long_run(200), true),
        ("200,000 deltas", long_answer(200_000), false),
        ("A 1 MiB argument", big_argument(1 << 20), false),
        (
            "5,000 runs at once",
            Workload { concurrent: true, delay_ms: 200, ..short_runs(5000) },
            true,
        ),
        ("500 paced runs over TLS", paced(500), true),
    ] {
        if !name.contains(filter) {
            continue;
        }
        // The last peer takes quadratic time on a long argument.
        let taking_part = names.len() - usize::from(workload.argument_bytes > 100_000);
        let shows_time = workload.tls;
        let results = measure(&Vec::from_iter(&clients[..taking_part]), workload).await?;
        let mut row = |label: &str, figure: fn(&Figures) -> f64| {
            let values: Vec<_> = results.iter().map(|result| figure(&result.0)).collect();
            let best = values[2..].iter().copied().fold(f64::INFINITY, f64::min);
            let cells: Vec<_> = (0..names.len())
                .map(|index| values.get(index).map_or("–".into(), |value| format!("{value:.0}")))
                .collect();
            println!("| {name}, {label} | {} | {:.2} |", cells.join(" | "), values[0] / best);
            bars.push((
                format!("{name}, {}", label.split(' ').next().unwrap_or(label)),
                values[0] / best,
                values[1] / best,
            ));
        };
        row("CPU (ms)", |figures| figures.cpu_ms);
        if shows_memory {
            row("memory (MiB)", |figures| figures.peak_mib);
        }
        if shows_time {
            row("time (ms)", |figures| figures.wall_ms);
        }
    }
    let path = std::env::current_exe()?.with_file_name("performance.svg");
    std::fs::write(&path, crate::chart::draw(&bars))?;
    println!("\nThe chart is in {}", path.display());
    Ok(())
}

const PROVIDERS: [&str; 5] = [
    "openai-chat:gpt-4o",
    "openai:gpt-5",
    "anthropic:claude-sonnet-4-5",
    "gemini:gemini-2.5-flash",
    "ollama:qwen3",
];

/// Amphi alone, in each way that it can be used, at a usual size and at ten times that.
pub async fn wide(filter: &str) -> Result<()> {
    type Sized = Box<dyn Fn(usize) -> Workload>;
    let mut cases = Vec::<(String, Sized)>::new();
    let mut add = |name: String, workload: Sized| cases.push((name, workload));
    for provider in PROVIDERS {
        let prefix = provider.split(':').next().unwrap_or(provider);
        let mut on = |name, workload: fn(usize) -> Workload| {
            add(
                format!("{prefix}: {name}"),
                Box::new(move |times| Workload { provider: provider.into(), ..workload(times) }),
            );
        };
        on("short runs", |times| short_runs(200 * times));
        on("awaited", |times| Workload { awaited: true, ..short_runs(200 * times) });
        on("threads", |times| Workload { multi_thread: true, ..short_runs(200 * times) });
        on("rounds", |times| long_run(50 * times));
        on("deltas", |times| long_answer(20_000 * times));
        on("non-ASCII deltas", |times| Workload { non_ascii: true, ..long_answer(20_000 * times) });
        on("argument", |times| big_argument((256 << 10) * times));
        on("images", |times| Workload { image_bytes: (200 << 10) * times, ..short_runs(20) });
    }
    add("paced over TLS".into(), Box::new(|times| paced(50 * times)));
    let variants = "agent hooks trace sqlite bounds mcp guardrails handoff fallback limiter cost session clearing";
    for variant in variants.split(' ') {
        add(
            format!("{variant}: short runs"),
            Box::new(move |times| Workload { variant: variant.into(), ..short_runs(200 * times) }),
        );
        add(
            format!("{variant}: rounds"),
            Box::new(move |times| Workload { variant: variant.into(), ..long_run(50 * times) }),
        );
    }
    for variant in ["guardrails", "trace", "fallback"] {
        add(
            format!("{variant}: deltas"),
            Box::new(move |times| Workload {
                variant: variant.into(),
                ..long_answer(20_000 * times)
            }),
        );
    }
    for (tools, variant) in [(1, ""), (500, ""), (500, "deferred")] {
        add(
            format!("{tools} tools {variant}: short runs"),
            Box::new(move |times| Workload {
                tools,
                variant: variant.into(),
                ..short_runs(200 * times)
            }),
        );
    }
    for variant in ["branches", "branches-cost"] {
        add(
            variant.into(),
            Box::new(move |times| Workload {
                variant: variant.into(),
                branches: 300 * times,
                ..long_answer(50)
            }),
        );
    }

    let amphi = build("amphi", "extensions").await?;
    println!(
        "| Case | CPU (ms) | At 10× (ms) | Memory at 10× (MiB) | Traffic at 10× (MiB) | CPU per KiB at 1× and 10× (µs) |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, workload) in cases.iter().filter(|case| case.0.contains(filter)) {
        let (usual, usual_bytes) = measure(&[&amphi], workload(1)).await?[0];
        let (large, large_bytes) = measure(&[&amphi], workload(10)).await?[0];
        let per_kib = |figures: Figures, bytes| figures.cpu_ms * 1e3 * 1024.0 / bytes as f64;
        println!(
            "| {name} | {:.1} | {:.1} | {:.0} | {:.0} | {:.2}, {:.2} |",
            usual.cpu_ms,
            large.cpu_ms,
            large.peak_mib,
            large_bytes as f64 / 1048576.0,
            per_kib(usual, usual_bytes),
            per_kib(large, large_bytes),
        );
    }
    Ok(())
}

/// The time that starting read-only tools early saves, when the model writes slowly.
pub async fn early() -> Result<()> {
    let amphi = build("amphi", "").await?;
    println!("| Tools | Wall clock (ms) |\n|---|--:|");
    for (name, variant) in [("Not marked", ""), ("`read_only`", "read-only")] {
        let paced = Workload {
            rounds: 1,
            calls_per_round: 4,
            deltas: 1,
            argument_bytes: 120,
            pace_ms: 20,
            tool_ms: 800,
            ..short_runs(1)
        };
        let (figures, _) =
            measure(&[&amphi], Workload { variant: variant.into(), ..paced }).await?[0];
        println!("| {name} | {:.0} |", figures.wall_ms);
    }
    Ok(())
}

/// Many runs, with one request in ten spoilt and one run in five stopped at a random event.
pub async fn stress(runs: usize) -> Result<()> {
    let mut workload = Workload {
        variant: "stress".into(),
        provider: PROVIDERS.join(" "),
        faults: 0.1,
        multi_thread: true,
        ..short_runs(runs)
    };
    let _mock = Mock::start(&mut workload)?;
    print!("{}", run(&build("amphi", "extensions").await?, &workload).await?);
    Ok(())
}
