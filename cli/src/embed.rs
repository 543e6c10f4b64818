//! `amphi embed`: the vectors of some texts.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use amphi::embedding::{Embeddings, TextKind};
use amphi::{EmbedderBuilder, Error, ErrorKind, Result};
use serde_json::json;

use crate::model::LONGEST_RETRY_DELAY;
use crate::terminal;

const MOST_INPUT_BYTES: u64 = 64 << 20;
/// How many of a vector's values the readable form shows.
const SHOWN: usize = 4;

/// Turn texts into vectors, to check an embedding model's set-up or to use them elsewhere
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi embed --model openai:text-embedding-3-small 'a cat' 'a kitten' 'an invoice'
  amphi embed --model ollama:nomic-embed-text --json <lines.txt

The key comes from the provider's usual variable, such as OPENAI_API_KEY.")]
pub struct Embed {
    /// The embedding model, as PROVIDER:MODEL
    #[arg(long, value_name = "SPEC", env = "AMPHI_EMBEDDER")]
    model: String,
    /// Where the API is, as in the provider's own SDK
    #[arg(long, value_name = "URL", env = "AMPHI_EMBEDDER_BASE_URL", hide_env_values = true)]
    base_url: Option<String>,
    /// The model that this deployment or alias really is
    #[arg(long, value_name = "MODEL")]
    behaves_as: Option<String>,
    /// Ask for vectors of this length
    #[arg(long, value_name = "COUNT")]
    dimensions: Option<usize>,
    /// Embed the texts as what is searched for, and not as documents
    #[arg(long)]
    query: bool,
    /// Cut a text that is too long, where the provider can
    #[arg(long)]
    truncate: bool,
    /// Print the whole vectors, or the error, as one JSON object
    #[arg(long)]
    json: bool,
    /// The texts. Without any, each line of standard input that is not blank is one
    #[arg(value_name = "TEXT")]
    texts: Vec<String>,
}

impl Embed {
    pub async fn run(self) -> Result<ExitCode> {
        let (texts, Embeddings { vectors, usage, .. }) = match self.call().await {
            Err(error) if self.json => return terminal::print_json_error(&error),
            outcome => outcome?,
        };
        let tokens = Some(usage.input).filter(|tokens| *tokens > 0);
        if self.json {
            // A `Value` would write each number with twice the digits that it has.
            let vectors = serde_json::to_string(&vectors)?;
            let (counts, cost) =
                (json!(tokens.map(|it| json!({"input": it}))), json!(usage.cost()));
            terminal::print_json(&format!(
                r#"{{"vectors":{vectors},"usage":{counts},"cost":{cost}}}"#
            ))?;
            return Ok(ExitCode::SUCCESS);
        }

        let mut table = format!("{:<43}  LIKE FIRST  VECTOR\n", "TEXT");
        for (text, vector) in texts.iter().zip(&vectors) {
            let start: Vec<_> =
                vector.iter().take(SHOWN).map(|value| format!("{value:7.4}")).collect();
            let more = if vector.len() > SHOWN { " ..." } else { "" };
            let (text, like) = (terminal::line(text, 40), cosine(vector, &vectors[0]));
            table += &format!("{text:<43}  {like:10.3}  {}{more}\n", start.join(" "));
        }
        terminal::print(&table)?;
        let counts =
            tokens.map_or("no count of tokens".into(), |count| format!("{count} tokens in"));
        let cost = usage.cost().map(|dollars| format!(", ${dollars:.6}")).unwrap_or_default();
        terminal::note(&format!("[{} dimensions, {counts}{cost}]\n", vectors[0].len()));
        Ok(ExitCode::SUCCESS)
    }

    /// At least one text, and their vectors.
    async fn call(&self) -> Result<(Vec<String>, Embeddings)> {
        let given = |option: &Option<String>| option.clone().filter(|text| !text.is_empty());
        let model = amphi::embedder(&self.model)
            .truncate(self.truncate)
            .max_retry_delay(LONGEST_RETRY_DELAY);
        let model = given(&self.base_url).into_iter().fold(model, EmbedderBuilder::base_url);
        let model = given(&self.behaves_as).into_iter().fold(model, EmbedderBuilder::behaves_as);
        let model = self.dimensions.into_iter().fold(model, EmbedderBuilder::dimensions).build()?;
        let texts = if self.texts.is_empty() { lines()? } else { self.texts.clone() };
        let kind = if self.query { TextKind::Query } else { TextKind::Document };
        let made = model.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>(), kind).await?;
        Ok((texts, made))
    }
}

fn lines() -> Result<Vec<String>> {
    let refused = |why: &str| Error::new(ErrorKind::Config, why);
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().take(MOST_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > MOST_INPUT_BYTES {
        return Err(refused("standard input has more than 64 MiB: embed it in parts"));
    }
    let text = str::from_utf8(&bytes).map_err(|_| refused("standard input is not UTF-8 text"))?;
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
    let lines: Vec<_> = lines.map(String::from).collect();
    if lines.is_empty() {
        return Err(refused(
            "there is no text: give some as arguments, or a line each on standard input",
        ));
    }
    Ok(lines)
}

fn cosine(one: &[f32], other: &[f32]) -> f32 {
    let dot = |one: &[f32], other: &[f32]| one.iter().zip(other).map(|(a, b)| a * b).sum::<f32>();
    dot(one, other) / (dot(one, one) * dot(other, other)).sqrt().max(f32::MIN_POSITIVE)
}
