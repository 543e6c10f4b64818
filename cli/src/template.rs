//! The starting points of `amphi new`. Their sources are this package's examples too, so they are
//! compiled, linted and tested with it.

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Template {
    /// An agent with a tool
    #[default]
    Agent,
    /// A workflow whose failed step an agent recovers
    Workflow,
    /// A chat server with a page, and conversations in SQLite
    Chat,
    /// A queue of durable jobs in SQLite, and a worker
    Worker,
}

/// What a starting point is made of.
pub struct Contents {
    /// The files of `src`, by name.
    pub sources: &'static [(&'static str, &'static str)],
    /// Amphi's features, as a TOML list.
    pub features: &'static str,
    /// The manifest's lines after Amphi's own.
    pub dependencies: &'static str,
    /// What to try first.
    pub commands: &'static str,
}

const MODEL: (&str, &str) = ("model.rs", include_str!("../templates/model.rs"));
const STOP: (&str, &str) = ("stop.rs", include_str!("../templates/stop.rs"));

impl Template {
    pub fn contents(self) -> Contents {
        match self {
            Self::Agent => Contents {
                sources: &[("main.rs", include_str!("../templates/agent.rs"))],
                features: r#"["trace"]"#,
                dependencies: r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#,
                commands: "  cargo run      runs the agent
  amphi trace    shows what the last run did
  cargo test     tests it",
            },
            Self::Workflow => Contents {
                sources: &[("main.rs", include_str!("../templates/workflow.rs"))],
                features: r#"["trace"]"#,
                dependencies: r#"schemars = "1"
serde = { version = "1", features = ["derive"] }
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#,
                commands: "  cargo run      runs the workflow twice, once with a step that fails
  amphi trace    shows how that step was recovered
  cargo test     tests it",
            },
            Self::Chat => Contents {
                sources: &[
                    ("main.rs", include_str!("../templates/chat.rs")),
                    ("index.html", include_str!("../templates/index.html")),
                    MODEL,
                    STOP,
                ],
                features: r#"["serve", "sqlite", "trace"]"#,
                dependencies: r#"tokio = { version = "1", features = ["macros", "net", "rt-multi-thread", "signal", "time"] }

[dev-dependencies]
tower = { version = "0.5", features = ["util"] }"#,
                commands: "  cargo run      serves the chat at http://127.0.0.1:3000, or at PORT
  amphi trace    shows what the last message led to
  cargo test     tests it",
            },
            Self::Worker => Contents {
                sources: &[("main.rs", include_str!("../templates/worker.rs")), MODEL, STOP],
                features: r#"["sqlite", "trace"]"#,
                dependencies: r#"tokio = { version = "1", features = ["macros", "rt-multi-thread", "signal"] }"#,
                commands: "  cargo run                  queues one job, and works until it is done
  cargo run -- queue TEXT    queues a job
  cargo run -- work          works until it is stopped
  amphi runs list            lists the jobs
  cargo test                 tests it",
            },
        }
    }
}
