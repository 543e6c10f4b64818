//! The client that a call came from, as the call sees it.

use std::sync::Arc;

use amphi_core::text::{escaped, printable};
use amphi_core::{
    ApprovalRequest, Approver, Decision, Error, ErrorKind, OutputFormat, Question, Result,
    ToolCall, ToolOutput,
};
use amphi_toolbox::FilesRead;
use futures_util::future::BoxFuture;
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

const FORM: &str = "requestedSchema";

/// Runs a call. The future is dropped if the client cancels it.
pub type Dispatch =
    dyn Fn(ToolCall, Caller) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync;

/// What a call has to say to its client.
pub enum Said {
    Progress(String),
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
}

pub struct Caller {
    pub files_read: FilesRead,
    pub wants_progress: bool,
    /// If the client can ask one.
    pub user: Option<User>,
    pub say: mpsc::Sender<Said>,
}

impl Caller {
    pub async fn report(&self, data: Value) {
        _ = self.say.send(Said::Progress(ToolOutput::from(data).to_string())).await;
    }
}

/// A form for the user of an MCP client, to give to `ToolContext::request_approval`, which returns
/// what was filled in. `schema` is an object of strings, numbers, booleans and choices.
pub fn form(message: impl Into<String>, schema: Value) -> Question {
    Question::with_data(message, json!({FORM: schema}))
}

#[derive(Clone)]
pub struct User(pub mpsc::Sender<Said>);

impl User {
    pub async fn answer(self, prompt: String) -> Result<String> {
        let filled = self.ask(&prompt, &one_field("answer", "string", "Your answer")).await;
        let filled = filled.map_err(|why| Error::new(ErrorKind::Human, why))?;
        Ok(filled["answer"].as_str().unwrap_or_default().to_owned())
    }

    /// Gives what was filled in, which matches `schema`, or why there is nothing.
    async fn ask(&self, message: &str, schema: &Value) -> Result<Value, String> {
        let unusable =
            |why: &dyn std::fmt::Display| format!("the form is not one that MCP has: {why}");
        let question = json!({"mode": "form", "message": printable(message), FORM: schema});
        let question = serde_json::from_value(question).map_err(|why| unusable(&why))?;
        let format = OutputFormat::new("form", schema.clone()).map_err(|why| unusable(&why))?;
        let (reply, answer) = oneshot::channel();
        _ = self.0.send(Said::Question(question, reply)).await;
        let answer = answer.await.map_err(|_| "the client could not ask its user")?;
        match answer.action {
            ElicitationAction::Accept => format
                .parse(&answer.content.unwrap_or(json!({})).to_string())
                .map_err(|why| format!("the user's answer does not fit the form: {why}")),
            ElicitationAction::Decline => Err("the user declined".into()),
            _ => Err("the user gave no answer".into()),
        }
    }
}

impl Approver for User {
    async fn decide(&self, request: Arc<ApprovalRequest>) -> Decision {
        let Question { reason, data, .. } = &request.question;
        if let Some(schema) = data.get(FORM) {
            return self
                .ask(reason, schema)
                .await
                .map_or_else(Decision::deny, Decision::approve_with);
        }
        let arguments = escaped(request.arguments.to_string().chars());
        let more = if data.is_null() {
            String::new()
        } else {
            format!("\n{}", ToolOutput::from(data.clone()))
        };
        let message = format!("Allow `{}` with {arguments}?\n{reason}{more}", request.tool);
        // A form without a field is one that a client might accept by itself.
        match self.ask(&message, &one_field("approve", "boolean", "Allow this call")).await {
            Ok(filled) if filled["approve"] == true => Decision::approve(),
            Ok(_) => Decision::deny("the user said no"),
            Err(why) => Decision::deny(why),
        }
    }
}

fn one_field(name: &str, kind: &str, title: &str) -> Value {
    json!({"type": "object", "properties": {name: {"type": kind, "title": title}}, "required": [name]})
}
