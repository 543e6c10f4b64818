//! Setting up a run of any agent, whose types the rest of the server need not know.

use std::any::{Any, TypeId};
use std::sync::Arc;

use amphi_core::body::Plain;
use amphi_core::platform::BoxFuture;
use amphi_core::{
    Agent, Definition, Error, ErrorKind, Event, Extension, Message, Result, Run, RunContext,
    RunHandle, RunId, Tool, ToolSet,
};
use amphi_store::Store;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::lent::Lent;
use crate::caller::Caller;
use crate::page_tool::page_tool;
use crate::record::{PageTool, ThreadKey, Turn};

/// What kind of answer a run gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Text,
    Json,
    /// A plain agent's text is JSON if the run has an `output_format`.
    AsAsked,
}

/// A run that is set up.
pub trait Ready: Send {
    fn output(&self) -> Output;
    fn queue(self: Box<Self>) -> BoxFuture<'static, Result<RunId>>;
    fn stream(self: Box<Self>) -> (RunHandle, BoxStream<'static, Event>);
}

impl<A: Definition<Input: DeserializeOwned>> Ready for Run<A> {
    fn output(&self) -> Output {
        if TypeId::of::<A>() == TypeId::of::<Plain>() {
            Output::AsAsked
        } else if [TypeId::of::<String>(), TypeId::of::<()>()].contains(&TypeId::of::<A::Output>())
        {
            Output::Text
        } else {
            Output::Json
        }
    }

    fn queue(self: Box<Self>) -> BoxFuture<'static, Result<RunId>> {
        Box::pin(Run::queue(*self))
    }

    fn stream(self: Box<Self>) -> (RunHandle, BoxStream<'static, Event>) {
        (self.handle(), Run::stream(*self).boxed())
    }
}

type Preparing = BoxFuture<'static, Result<Box<dyn Ready>>>;
pub type Prepare<A> = Arc<dyn Fn(Run<A>, Caller) -> Preparing + Send + Sync>;

pub fn erase<A, B, F>(prepare: impl Fn(Run<A>, Caller) -> F + Send + Sync + 'static) -> Prepare<A>
where
    A: Definition,
    B: Definition<Input: DeserializeOwned>,
    F: Future<Output = Result<Run<B>>> + Send + 'static,
{
    Arc::new(move |run, caller| {
        let prepared = prepare(run, caller);
        Box::pin(async { Ok(Box::new(prepared.await?) as _) })
    })
}

pub enum Begin<'a, C> {
    New(&'a ThreadKey, Message),
    Resume(Lent<C>),
}

type Launch<C> = dyn Fn(Begin<'_, C>, &Turn, &Caller) -> Result<Preparing> + Send + Sync;

pub struct Launcher<S: Store> {
    launch: Box<Launch<S::Claim>>,
    /// The agent's own tools.
    pub tools: ToolSet,
}

impl<S: Store> Launcher<S> {
    pub fn new<A>(agent: Agent<A>, store: S, prepare: Prepare<A>) -> Self
    where
        A: Definition<Input: DeserializeOwned>,
    {
        let (tools, agent) = (agent.team_tools(), agent.journal(store.clone()).sessions(store));
        let launch = move |begin: Begin<'_, S::Claim>, turn: &Turn, caller: &Caller| {
            let tools = turn.tools.iter().map(client_tool).collect::<Result<Vec<_>>>()?;
            let agent = if tools.is_empty() {
                agent.clone()
            } else {
                agent.clone().extension(ClientTools(tools))
            };
            let mut run = match begin {
                Begin::Resume(lent) => agent.resume(turn.run).journal(lent),
                Begin::New(key, message) => {
                    let run = agent.run(read_input::<A::Input>(message)?);
                    run.with_id(turn.run).session(key.as_str()).context(caller.clone())
                }
            };
            if let Some(tenant) = &caller.tenant {
                run = run.tenant(tenant);
            }
            Ok(prepare(run, caller.clone()))
        };
        Self { launch: Box::new(launch), tools }
    }

    /// Its error is the client's fault, and that of its future the application's.
    pub fn launch(
        &self,
        begin: Begin<'_, S::Claim>,
        turn: &Turn,
        caller: &Caller,
    ) -> Result<Preparing> {
        (self.launch)(begin, turn, caller)
    }
}

/// Adds a client's tools to whichever agent has the conversation, but never in place of its own.
struct ClientTools(Vec<Tool>);

impl Extension for ClientTools {
    async fn tools(&self, _: &RunContext, tools: &mut ToolSet) -> Result<()> {
        let new: Vec<_> =
            self.0.iter().filter(|tool| tools.get(tool.name()).is_none()).cloned().collect();
        *tools = tools.clone().with(new);
        Ok(())
    }
}

fn client_tool(PageTool { name, description, parameters }: &PageTool) -> Result<Tool> {
    let schema = if parameters.is_null() { json!({"type": "object"}) } else { parameters.clone() };
    page_tool(name, description, schema)
}

/// The agent's input: the message itself, its text, or what its text says as JSON.
fn read_input<T: DeserializeOwned + 'static>(message: Message) -> Result<T> {
    if let Ok(same) = (Box::new(message.clone()) as Box<dyn Any>).downcast() {
        return Ok(*same);
    }
    let unfit = |why| Error::new(ErrorKind::Config, why);
    if message.parts().iter().any(|part| part.as_text().is_none()) {
        return Err(unfit("this agent takes no files".into()));
    }
    let text = message.text();
    let read = serde_json::from_value((*text).into()).or_else(|_| serde_json::from_str(&text));
    read.map_err(|why| unfit(format!("the message is not the JSON that this agent takes: {why}")))
}
