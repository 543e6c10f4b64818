//! The `amphi` command.

mod ask;
mod attachment;
mod completions;
mod doctor;
mod embed;
mod model;
mod new;
mod recipes;
mod runs;
mod source;
mod store;
mod template;
mod terminal;
mod trace;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// LLM tools and agents, checked by the compiler.
#[derive(Parser)]
#[command(name = "amphi", version)]
#[command(after_help = "Examples:
  amphi new helper && cd helper && cargo run
  amphi trace --html
  amphi ask --model anthropic:claude-sonnet-5-5 'Say hello'

Exit codes: 0 for success, 1 for a failure, 2 for wrong usage. NO_COLOR turns colours off.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    New(new::New),
    Ask(ask::Ask),
    Embed(embed::Embed),
    Doctor(doctor::Doctor),
    Runs(runs::Runs),
    Recipes(recipes::Recipes),
    Trace(trace::Trace),
    Completions(completions::Completions),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::New(new) => new.run(),
        Command::Ask(ask) => ask.run().await,
        Command::Embed(embed) => embed.run().await,
        Command::Doctor(doctor) => doctor.run().await,
        Command::Runs(runs) => runs.run().await,
        Command::Recipes(recipes) => recipes.run().await,
        Command::Trace(trace) => trace.run(),
        Command::Completions(completions) => completions.run(),
    };
    match outcome {
        Ok(code) => code,
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("error: {error}\n"));
            ExitCode::FAILURE
        }
    }
}
