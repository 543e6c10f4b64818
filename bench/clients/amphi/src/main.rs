#[cfg(feature = "extensions")]
mod stress;
#[cfg(feature = "extensions")]
mod variants;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use amphi::Definition;
use amphi::prelude::*;
use harness::WORKLOAD;

macro_rules! define {
    ($($function:ident $type:ident $name:literal),*) => {
        $(
            /// Search one catalogue, and list the books that match.
            ///
            /// Args:
            ///     subject: What the books are about.
            ///     limit: The most books to list.
            ///     branch: The branch to look in.
            #[tool]
            async fn $function(subject: &str, limit: u32, branch: Option<&str>, cx: &ToolContext) -> String {
                if WORKLOAD.tool_ms > 0 {
                    take_time(cx).await;
                }
                harness::search(subject, limit, branch)
            }
        )*

        fn ten_tools() -> ToolSet {
            tools![$($function),*]
        }
    };
}
harness::ten_tools!(define);

/// A turn's first call takes the whole time, its second half of that, and so on.
async fn take_time(cx: &ToolContext) {
    let position = cx.step().segments().last().copied().unwrap_or(1);
    Box::pin(tokio::time::sleep(Duration::from_millis(WORKLOAD.tool_ms) / position)).await;
}

fn tools() -> ToolSet {
    let ten = ten_tools();
    let numbered = |(tool, number): (&Tool, usize)| match number {
        ..10 => tool.clone(),
        _ => tool.clone().with_spec(|spec| spec.name = format!("search_{number}")),
    };
    ten.iter().cycle().zip(0..WORKLOAD.tools).map(numbered).collect()
}

fn model(spec: &str) -> amphi::ModelBuilder {
    amphi::model(spec).base_url(&WORKLOAD.base_url).api_key("key")
}

fn set_up<A: Definition>(agent: Agent<A>, tools: ToolSet) -> Agent<A> {
    agent.system(harness::SYSTEM).tools(tools).max_turns(10_000)
}

async fn run<A: Definition<Input = Message, Output = String>>(agent: Arc<Agent<A>>) -> usize {
    let mut question = Message::user(harness::QUESTION);
    if WORKLOAD.image_bytes > 0 {
        question = question.with(Image::bytes("image/png", vec![0x5a; WORKLOAD.image_bytes]));
    }
    let mut run = agent.run(question);
    if WORKLOAD.variant == "session" {
        static SESSIONS: AtomicUsize = AtomicUsize::new(0);
        run = run.session(SESSIONS.fetch_add(1, Relaxed).to_string());
    }
    if WORKLOAD.awaited {
        return run.await.expect("a run").output.len();
    }
    let (mut events, mut size) = (run.stream(), 0);
    while let Some(event) = events.next().await {
        match event {
            Event::TextDelta { text, .. } => size += text.len(),
            Event::RunFailed { error, .. } => panic!("{error}"),
            _ => {}
        }
    }
    size
}

fn main() {
    harness::runtime().block_on(async {
        let plain =
            |tools| set_up(Agent::new(model(&WORKLOAD.provider).build().expect("a model")), tools);
        match &*WORKLOAD.variant {
            "" => harness::measure(plain(tools()), run).await,
            "read-only" => harness::measure(plain(tools().map(Tool::read_only)), run).await,
            #[cfg(feature = "extensions")]
            "stress" => stress::run().await,
            #[cfg(feature = "extensions")]
            variant => variants::measure(variant, plain).await.expect("the variant's set-up"),
            #[cfg(not(feature = "extensions"))]
            variant => panic!("`{variant}` needs the `extensions` feature"),
        }
    });
}
