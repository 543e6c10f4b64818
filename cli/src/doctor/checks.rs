//! The checks. Each asks for something that a model cannot guess, through the ordinary loop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use amphi::prelude::*;
use amphi::{Deltas, Effort, ErrorKind, Part, Profile, Provider, Request, Response, Result, Usage};
use clap::ValueEnum;

const LOCKERS: [(&str, &str); 2] = [("Ada", "7391"), ("Ben", "2648")];
const ONE_LOCKER: &str = "What is the locker code of Ada? Look it up with the tool.";
const STRIPES: &[u8] = include_bytes!("stripes.png");
/// Each check's turns: one to call, one to answer, and one for a slip.
const MOST_TURNS: u32 = 3;
/// A generous guess at one request's prompt and tools.
const TOKENS_IN: u64 = 600;
const TOKENS_PER_FILLER_LINE: u64 = 16;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Check {
    /// A plain answer
    Text,
    /// A call, its result, and an answer that uses it
    Tools,
    /// Two calls in one reply
    Parallel,
    /// Reasoning before a call, sent back with its result
    Reasoning,
    /// An answer of a given type
    Typed,
    /// A question about a picture
    Image,
    /// A long prompt, sent twice
    Caching,
}

impl Check {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    fn max_tokens(self) -> u32 {
        if self == Self::Reasoning { 2048 } else { 1024 }
    }

    /// The most requests and output tokens, and a guess at the input.
    pub fn most_spent(self, profile: &Profile) -> Usage {
        let (requests, each) = match self {
            Self::Caching => (2, filler_lines(profile) * TOKENS_PER_FILLER_LINE),
            _ => (MOST_TURNS.into(), TOKENS_IN),
        };
        let mut most = Usage::tokens(requests * each, requests * u64::from(self.max_tokens()));
        most.model_calls = requests;
        most
    }
}

/// Hosted models cache nothing under as many as 4,096 tokens, which is a local one's whole window.
fn filler_lines(profile: &Profile) -> u64 {
    if profile.context_window() > Some(100_000) { 400 } else { 80 }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Ok,
    /// The requests went through, and the model did not manage it.
    No,
    Error,
    Unknown,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::No => "no",
            Self::Error => "error",
            Self::Unknown => "unknown",
            Self::Skipped => "skipped",
        }
    }
}

pub struct Finding {
    pub status: Status,
    pub detail: String,
}

impl Finding {
    pub fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }
}

fn ok(detail: impl Into<String>) -> Result<Finding> {
    Ok(Finding::new(Status::Ok, detail))
}

fn no(detail: impl Into<String>) -> Result<Finding> {
    Ok(Finding::new(Status::No, detail))
}

/// Look up the code of a person's locker.
///
/// Args:
///     name: The person's first name.
#[tool]
fn locker_code(name: &str) -> Result<&'static str> {
    let found = LOCKERS.iter().find(|(owner, _)| owner.eq_ignore_ascii_case(name.trim()));
    found.map(|(_, code)| *code).ok_or_else(|| amphi::Error::other("nobody has that name"))
}

/// A model with a limit on each reply.
struct Limited(Model, u32);

impl Provider for Limited {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let mut request = request.clone();
        request.max_tokens = Some(self.1);
        self.0.respond(&request, deltas).await
    }
}

/// What has been spent, and why requests were sent again.
type Seen = (Usage, Vec<String>);

pub struct Patient {
    pub model: Model,
    pub profile: Profile,
    time_limit: Duration,
    seen: Arc<Mutex<Seen>>,
}

fn lock(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Patient {
    pub fn new(model: Model, profile: Profile, time_limit: Duration) -> Self {
        Self { model, profile, time_limit, seen: Arc::default() }
    }

    pub fn seen(&self) -> Seen {
        lock(&self.seen).clone()
    }

    pub async fn examine(&self, check: Check) -> Finding {
        let agent = Agent::new(Limited(self.model.clone(), check.max_tokens()));
        let agent = agent.effort(Effort::Off).max_turns(MOST_TURNS).time_limit(self.time_limit);
        let found = match check {
            Check::Text => self.text(agent).await,
            Check::Tools => self.tools(agent.tools(tools![locker_code])).await,
            Check::Parallel => self.parallel(agent.tools(tools![locker_code])).await,
            Check::Reasoning => self.reasoning(agent.tools(tools![locker_code])).await,
            Check::Typed => self.typed(agent).await,
            Check::Image => self.image(agent).await,
            Check::Caching => self.caching(agent.max_turns(1)).await,
        };
        found.unwrap_or_else(|error| {
            use ErrorKind::*;
            let is_of_images =
                ["image", "multimodal"].iter().any(|it| error.message().contains(it));
            let status = match error.kind() {
                InvalidOutput | MalformedCall | RepeatedCall | Refusal | Truncated | TurnLimit => {
                    Status::No
                }
                BadRequest | Server if check == Check::Image && is_of_images => Status::No,
                ContextOverflow | TimeLimit if check != Check::Text => Status::Unknown,
                _ => Status::Error,
            };
            Finding::new(status, error.message())
        })
    }

    /// A run whose tokens and retries are noted.
    fn start(&self, agent: &Agent, input: impl Into<Message>) -> amphi::Run {
        let seen = self.seen.clone();
        agent.run(input.into()).on_event(move |event| match event {
            Event::Retry { error, .. } => lock(&seen).1.push(error.to_string()),
            Event::RunCompleted { usage, .. } | Event::RunFailed { usage, .. } => {
                lock(&seen).0 += *usage
            }
            _ => {}
        })
    }

    async fn text(&self, agent: Agent) -> Result<Finding> {
        let outcome = self.start(&agent, "Say hello in one short sentence.").await?;
        let uncounted = if outcome.usage.total() == 0 { ", with no count of tokens" } else { "" };
        ok(format!("answered {}{uncounted}", quoted(&outcome.output)))
    }

    async fn tools(&self, agent: Agent) -> Result<Finding> {
        let Outcome { output, usage, .. } = self.start(&agent, ONE_LOCKER).await?;
        match (usage.tool_calls, output.contains(LOCKERS[0].1)) {
            (0, _) => no(format!("made no call, and said {}", quoted(&output))),
            (_, false) => no(format!("called the tool, but then said {}", quoted(&output))),
            _ => ok("called the tool and used its result"),
        }
    }

    async fn parallel(&self, agent: Agent) -> Result<Finding> {
        let question = "What are the locker codes of Ada and of Ben? Look both up at once.";
        let Outcome { output, messages, .. } = self.start(&agent, question).await?;
        let most = messages.iter().map(|message| message.tool_calls().count()).max();
        match (most.unwrap_or(0), LOCKERS.iter().all(|(_, code)| output.contains(code))) {
            (0, _) => no(format!("made no call, and said {}", quoted(&output))),
            (1, _) => no("made only one call in a reply"),
            (_, false) => no(format!("made the calls together, but then said {}", quoted(&output))),
            (calls, _) => ok(format!("made {calls} calls in one reply and used their results")),
        }
    }

    async fn reasoning(&self, agent: Agent) -> Result<Finding> {
        if self.profile.efforts().is_empty() {
            return Ok(Finding::new(Status::Skipped, "its profile says `efforts=none`"));
        }
        let question = "Ada is older than Ben if 17 times 23 is above 390, and else younger. Think \
            it over, then look up the locker code of the older one.";
        let Outcome { messages, usage, .. } =
            self.start(&agent.effort(Effort::Low), question).await?;
        let Some(reply) = messages.iter().find(|message| message.tool_calls().next().is_some())
        else {
            let has_reasoned = messages.iter().any(|message| !message.reasoning().is_empty());
            return no(if has_reasoned {
                "reasoned, but made no call"
            } else {
                "showed no reasoning, and made no call"
            });
        };
        let is_kept = reply.parts().iter().any(|part| matches!(part, Part::Replay(_)));
        let is_refused = self.seen().1.iter().any(|retry| retry.contains("reasoning_back=no"));
        match (reply.reasoning().is_empty() && usage.reasoning == 0, is_kept && !is_refused) {
            (true, _) => no("showed no reasoning"),
            (_, false) => no("reasoned, but the server takes no reasoning back"),
            _ => ok("its reasoning went back with the result, and was accepted"),
        }
    }

    async fn typed(&self, agent: Agent) -> Result<Finding> {
        let question =
            "List the numbers in this sentence, in order: we saw 14 ducks, 3 owls and 52 crows.";
        let Outcome { output, usage, .. } =
            self.start(&agent, question).output::<Vec<u32>>().await?;
        match (output == [14, 3, 52], usage.model_calls) {
            (false, _) => no(format!("had the right type, and the wrong value {output:?}")),
            (_, 1) => ok("right at the first try"),
            (_, tries) => ok(format!("right at try {tries}")),
        }
    }

    async fn image(&self, agent: Agent) -> Result<Finding> {
        if !self.profile.takes_images() {
            return Ok(Finding::new(Status::Skipped, "its profile says `images=no`"));
        }
        let question =
            Message::user("Name the colours of this picture from left to right, and nothing else.");
        let output =
            self.start(&agent, question.with(Image::bytes("image/png", STRIPES))).await?.output;
        let places = ["yellow", "blue", "red"].map(|colour| output.to_lowercase().find(colour));
        match places[0].is_some() && places.is_sorted() && !output.to_lowercase().contains("green")
        {
            true => ok("named the three colours in order"),
            false => {
                no(format!("the picture is yellow, blue and red, but it said {}", quoted(&output)))
            }
        }
    }

    async fn caching(&self, agent: Agent) -> Result<Finding> {
        let line = |n| format!("Shelf {n} of the store holds {} boxes of paper.\n", n * 37 % 91);
        let agent = agent.system((0..filler_lines(&self.profile)).map(line).collect::<String>());
        self.start(&agent, "Reply with the word yes.").await?;
        let Usage { input, cache_read, .. } =
            self.start(&agent, "Reply with the word no.").await?.usage;
        if cache_read == 0 {
            let detail = format!("the server reported none of {input} repeated tokens as cached");
            return Ok(Finding::new(Status::Unknown, detail));
        }
        ok(format!("{cache_read} of {input} tokens came from the cache"))
    }
}

/// The start of a model's text.
fn quoted(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = &words[..words.floor_char_boundary(80)];
    format!("\"{start}{}\"", if start.len() < words.len() { "..." } else { "" })
}
