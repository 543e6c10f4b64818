//! `amphi ask`: one model call, to check a provider's set-up.

use std::path::PathBuf;
use std::process::ExitCode;

use amphi::{
    Citation, Delta, Effort, Error, ErrorKind, Finish, IntoTools, Message, Part, ProviderTool,
    Request, Response, Result, Role, ToolCall, Usage,
};
use serde_json::{Value, json};

use crate::attachment;
use crate::model::ModelOptions;
use crate::terminal;

/// Ask a model one question, to check a provider's set-up
#[derive(clap::Args)]
#[command(after_help = "Examples:
  amphi ask --model anthropic:claude-sonnet-5-5 'Say hello'
  amphi ask --model openai-chat:qwen3 --base-url http://localhost:8000/v1 --json 'Say hello'
  amphi ask --model gemini:gemini-3.8-flash --file report.pdf 'Summarise this'

The key comes from the provider's usual variable, such as ANTHROPIC_API_KEY.")]
pub struct Ask {
    #[command(flatten)]
    model: ModelOptions,
    /// Print the whole reply, or the error, as one JSON object
    #[arg(long)]
    json: bool,
    /// How much to reason: off, minimal, low, medium, high or xhigh
    #[arg(long, value_parser = effort)]
    effort: Option<Effort>,
    /// The most tokens in the reply
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<u32>,
    /// A PDF, text, image or sound file to ask about. It may be given several times
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Let the provider search the web
    #[arg(long)]
    search: bool,
    /// The question
    prompt: String,
}

fn effort(name: &str) -> serde_json::Result<Effort> {
    serde_json::from_value(name.to_lowercase().into())
}

impl Ask {
    pub async fn run(self) -> Result<ExitCode> {
        if !self.json {
            return self.show().await.map(|()| ExitCode::SUCCESS);
        }
        match self.call(|_| ()).await {
            Ok(response) => terminal::print_json(&report(&response).to_string())?,
            Err(error) => return terminal::print_json_error(&error),
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn call(&self, mut on_delta: impl FnMut(Delta<'_>) + Send) -> Result<Response> {
        let mut model = self.model.builder();
        if let Some(tokens) = self.max_tokens {
            model = model.max_tokens(tokens);
        }
        let files = self.file.iter().map(|path| attachment::read(path).map(Part::from));
        let parts = files.chain([Ok(self.prompt.as_str().into())]).collect::<Result<Vec<_>>>()?;
        let mut request = Request::new([Message::new(Role::User, parts)]);
        if self.search {
            request.set_tools(ProviderTool::web_search().into_tools());
        }
        request.effort = self.effort;
        let mut watch = |delta: Delta<'_>| match delta {
            Delta::Retry { delay, error, .. } => {
                terminal::note(&format!("{error}; trying again in {delay:.1?}\n"))
            }
            piece => on_delta(piece),
        };
        let model = model.build()?;
        let mut response = model.stream(&request, &mut watch).await?;
        for pauses in 1..=Response::MOST_PAUSES {
            if response.finish == Finish::Paused {
                let rest = model.stream(&response.resume(&request), &mut watch).await?;
                response = response.followed_by(rest);
                // The cost is known only if that of every call is.
                response.usage.model_calls = u64::from(pauses) + 1;
            }
        }
        Ok(response)
    }

    /// Prints the answer to standard output, and everything about it to standard error.
    async fn show(&self) -> Result<()> {
        let (mut printed, mut is_reasoning, mut is_line_open) = (Ok(()), false, false);
        let outcome = self.call(|delta| match delta {
            Delta::Reasoning(text) => {
                is_reasoning = true;
                terminal::note(text);
            }
            Delta::Text(text) if printed.is_ok() => {
                if std::mem::take(&mut is_reasoning) {
                    terminal::note("\n\n");
                }
                is_line_open = !text.ends_with('\n');
                printed = terminal::print(text);
            }
            _ => {}
        });
        let outcome = outcome.await;
        printed?;
        terminal::print(if is_line_open { "\n" } else { "" })?;
        terminal::note(if is_reasoning { "\n" } else { "" });

        let Response { message, finish, usage, refusal, .. } = outcome?;
        for ToolCall { name, arguments, .. } in message.tool_calls() {
            terminal::note(&format!("[call of {name}: {arguments}]\n"));
        }
        for Citation { url, title, .. } in message.citations() {
            let source: Vec<_> = [title, url].into_iter().flatten().map(String::as_str).collect();
            terminal::note(&format!("[source: {}]\n", source.join(" ")));
        }
        let ending = match finish {
            Finish::Paused => "; the provider kept pausing".into(),
            Finish::Length => "; cut off by the token limit".into(),
            Finish::Refusal => {
                format!("; refused: {}", refusal.as_deref().unwrap_or("no reason given"))
            }
            _ => String::new(),
        };
        let counts = match tokens(&usage) {
            Some((input, output)) => format!("{input} tokens in, {output} out"),
            None => "no count of tokens".into(),
        };
        let cost = usage.cost().map(|dollars| format!(", ${dollars:.6}")).unwrap_or_default();
        terminal::note(&format!("[{counts}{cost}{ending}]\n"));
        if finish == Finish::Stop && message.text().trim().is_empty() {
            return Err(Error::new(ErrorKind::InvalidReply, "the model's reply was empty"));
        }
        Ok(())
    }
}

/// The input and output, unless the server counted nothing: no question is free.
fn tokens(usage: &Usage) -> Option<(u64, u64)> {
    Some((usage.input, usage.output)).filter(|counts| *counts != (0, 0))
}

fn report(response: &Response) -> Value {
    let Response { message, finish, usage, .. } = response;
    let call = |call: &ToolCall| {
        let id = Some(&call.id).filter(|id| !id.is_empty());
        json!({"id": id, "name": call.name, "arguments": call.parse_arguments().ok()})
    };
    let citation = |Citation { url, title, cited_text, .. }: &Citation| json!({"url": url, "title": title, "cited_text": cited_text});
    json!({
        "text": message.text(),
        "citations": message.citations().map(citation).collect::<Vec<_>>(),
        "reasoning": message.reasoning(),
        "tool_calls": message.tool_calls().map(call).collect::<Vec<_>>(),
        "finish": finish,
        "usage": tokens(usage).map(|(input, output)| json!({"input": input, "output": output})),
        "cost": usage.cost(),
    })
}
