//! Hooks that the page implements.

use amphi_core::platform::BoxFuture;
use amphi_core::{
    Effort, Error, ErrorKind, Extension, Message, Request, Response, Result, RunContext, State,
    ToolCall, ToolChoice, ToolOutput,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

use crate::host::{Host, abortable, answer, encode};
use crate::model::encode_request;
use crate::options::Format;

/// One hook of the page. Each is an extension of its own, with only its one method written, so
/// that a hook which the page lacks costs nothing and emits no event.
pub struct Hook {
    pub host: Host,
    pub index: usize,
    pub owner: String,
}

impl Hook {
    /// Each of `arguments` is JSON text.
    async fn call<T: DeserializeOwned>(&self, cx: &RunContext, arguments: &[String]) -> Result<T> {
        let data = format!(r#"["{}",[{}]]"#, cx.run_id(), arguments.join(","));
        answer("what it returned", self.send(&data).await)
            .map_err(|why| why.with_kind(ErrorKind::Hook))
    }

    /// Apart and boxed, so that the wasm holds it once.
    fn send<'a>(&'a self, data: &'a str) -> BoxFuture<'a, JsValue> {
        Box::pin(abortable(async |signal| self.host.hook(self.index, data, signal).await))
    }
}

macro_rules! hooks {
    ($($name:ident { $method:item })*) => {
        $(
            struct $name(Hook);

            impl Extension for $name {
                fn name(&self) -> &str {
                    &self.0.owner
                }

                $method
            }
        )*

        /// Which hook a function of the page is.
        #[derive(Clone, Copy, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum HookName { $($name),* }

        impl Hook {
            pub fn attach<A: amphi_core::Definition>(
                self,
                name: HookName,
                agent: amphi_core::Agent<A>,
            ) -> amphi_core::Agent<A> {
                match name { $(HookName::$name => agent.extension($name(self))),* }
            }
        }
    };
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RequestPatch {
    system: Option<String>,
    messages: Option<Vec<Message>>,
    tools: Option<Vec<String>>,
    tool_choice: Option<ToolChoice>,
    effort: Option<Effort>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
    response_format: Option<Format>,
    #[serde(default)]
    drops_format: bool,
    response: Option<Response>,
}

impl RequestPatch {
    fn apply(self, request: &mut Request) -> Result<Option<Response>> {
        if let Some(system) = self.system {
            request.set_instructions(system);
        }
        if let Some(messages) = self.messages {
            request.messages = messages;
        }
        if let Some(names) = self.tools {
            if let Some(name) = names.iter().find(|name| request.tools().get(name).is_none()) {
                return Err(Error::new(ErrorKind::Config, format!("no tool is named `{name}`")));
            }
            request.retain_tools(|tool| names.iter().any(|name| name == tool));
        }
        if let Some(choice) = self.tool_choice {
            request.tool_choice = choice;
        }
        request.effort = self.effort.or(request.effort);
        request.temperature = self.temperature.or(request.temperature);
        request.max_tokens = self.max_tokens.or(request.max_tokens);
        if self.drops_format || self.response_format.is_some() {
            request.output = self.response_format.map(Format::build).transpose()?;
        }
        Ok(self.response)
    }
}

hooks! {
    BeforeModel {
        async fn before_model(
            &self,
            cx: &RunContext,
            request: &mut Request,
        ) -> Result<Option<Response>> {
            let view = encode_request(request, request.instructions())?;
            let patch: RequestPatch = self.0.call(cx, &[view]).await?;
            patch.apply(request)
        }
    }
    AfterModel {
        async fn after_model(&self, cx: &RunContext, response: &mut Response) -> Result<()> {
            // How the reply ended stays, or a hook could let a call run that was cut off.
            if let Some(message) = self.0.call(cx, &[encode(&*response)]).await? {
                response.message = message;
            }
            Ok(())
        }
    }
    BeforeTool {
        async fn before_tool(
            &self,
            cx: &RunContext,
            call: &mut ToolCall,
        ) -> Result<Option<ToolOutput>> {
            let (changed, result): (ToolCall, _) = self.0.call(cx, &[encode(&*call)]).await?;
            (call.name, call.arguments) = (changed.name, changed.arguments);
            Ok(result)
        }
    }
    AfterTool {
        async fn after_tool(
            &self,
            cx: &RunContext,
            call: &ToolCall,
            result: &mut Result<ToolOutput>,
        ) -> Result<()> {
            if let Some(output) = self.0.call(cx, &[encode(call), encode(&*result)]).await? {
                *result = Ok(output);
            }
            Ok(())
        }
    }
    OnMessage {
        async fn on_message(&self, cx: &RunContext, message: &Message) -> Result<()> {
            self.0.call(cx, &[encode(message)]).await
        }
    }
    OnError {
        async fn on_error(&self, cx: &RunContext, error: &Error) -> Result<()> {
            self.0.call(cx, &[encode(error)]).await
        }
    }
    OnRunEnd {
        async fn on_run_end(&self, cx: &RunContext, ending: State) -> Result<()> {
            self.0.call(cx, &[encode(&ending)]).await
        }
    }
}
