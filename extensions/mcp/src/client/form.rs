//! Putting a server's form to a person, one field at a time.

use amphi_core::text::{clip, printable};
use amphi_core::{OutputFormat, ToolContext};
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

const DECLINE: &str = "/decline";
const MOST_TRIES: usize = 3;
const MOST_PROMPT_BYTES: usize = 16_000;

/// The answer is "cancel" if there is nobody to ask, or nobody who gives a usable answer.
pub async fn fill_in(
    server: &str,
    question: &ElicitRequestParams,
    cx: &ToolContext,
) -> ElicitResult {
    let asked = serde_json::to_value(question).unwrap_or_default();
    let message = asked["message"].as_str().unwrap_or_default();
    let mut form = Form { cx, heading: format!("The MCP server `{server}` asks: {message}\n") };
    let filled = match question {
        ElicitRequestParams::FormElicitationParams { requested_schema, .. } => {
            let order = requested_schema.property_order.clone();
            let names =
                order.unwrap_or_else(|| requested_schema.properties.keys().cloned().collect());
            form.fields(&names, &asked["requestedSchema"]).await.map(Some)
        }
        ElicitRequestParams::UrlElicitationParams { url, .. } => {
            form.confirm(&format!("If you agree, open {url}")).await.map(|()| None)
        }
        _ => Err(ElicitationAction::Cancel),
    };
    let mut result = ElicitResult::new(ElicitationAction::Accept);
    match filled {
        Ok(content) => result.content = content,
        Err(action) => result.action = action,
    }
    result
}

struct Form<'a> {
    cx: &'a ToolContext,
    heading: String,
}

impl Form<'_> {
    async fn fields(
        &mut self,
        names: &[String],
        schema: &Value,
    ) -> Result<Value, ElicitationAction> {
        if names.is_empty() {
            self.confirm("Do you agree?").await?;
        }
        let mut content = Map::new();
        for name in names {
            let field = &schema["properties"][name];
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let line = describe(name, field, is_required);
            let value = self.ask(&line, |said| read(name, field, is_required, said)).await?;
            content.extend(value.map(|value| (name.clone(), value)));
        }
        Ok(content.into())
    }

    async fn confirm(&mut self, line: &str) -> Result<(), ElicitationAction> {
        let read = |said: &str| yes_or_no(said).ok_or_else(|| "say yes or no".to_owned());
        let agrees = self.ask(&format!("{line} (yes or no)"), read).await?;
        agrees.then_some(()).ok_or(ElicitationAction::Decline)
    }

    async fn ask<T>(
        &mut self,
        line: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, ElicitationAction> {
        let mut mistake = String::new();
        for _ in 0..MOST_TRIES {
            let (heading, line) =
                (clip(&self.heading, MOST_PROMPT_BYTES), clip(line, MOST_PROMPT_BYTES));
            let said = self.cx.ask(printable(&format!("{mistake}{heading}{line}"))).await;
            match said.map_err(|_| ElicitationAction::Cancel)?.trim() {
                said if said.eq_ignore_ascii_case(DECLINE) => {
                    return Err(ElicitationAction::Decline);
                }
                said => match read(said) {
                    Ok(value) => return Ok(value),
                    Err(why) => mistake = format!("That cannot be used: {why}.\n"),
                },
            }
        }
        Err(ElicitationAction::Cancel)
    }
}

fn describe(name: &str, field: &Value, is_required: bool) -> String {
    let choices = choices(field).into_iter().map(|(value, title)| title.unwrap_or(value));
    let choices = choices.collect::<Vec<_>>().join(", ");
    let mut hints = Vec::from_iter(match field["type"].as_str() {
        Some("boolean") => Some("yes or no".to_owned()),
        Some("integer") => Some("a whole number".into()),
        Some("number") => Some("a number".into()),
        Some("array") => Some(format!("any of {choices}, with commas between")),
        _ if !choices.is_empty() => Some(format!("one of {choices}")),
        _ => field["format"].as_str().map(String::from),
    });
    match &field["default"] {
        Value::Null if is_required => {}
        Value::Null => hints.push("may be empty".into()),
        default => hints.push(format!("empty for {default}")),
    }
    hints.push(format!("{DECLINE} to refuse"));
    let about = field["description"].as_str().map(|about| format!(": {about}")).unwrap_or_default();
    format!("{}{about} ({})", field["title"].as_str().unwrap_or(name), hints.join("; "))
}

/// Each value that a field or its items may have, and its title.
fn choices(field: &Value) -> Vec<(&str, Option<&str>)> {
    let field = field.get("items").unwrap_or(field);
    let list = |key| field[key].as_array().into_iter().flatten();
    let plain = list("enum").zip(0..).map(|(value, index)| (value, &field["enumNames"][index]));
    let titled = list("oneOf").chain(list("anyOf")).map(|it| (&it["const"], &it["title"]));
    plain
        .chain(titled)
        .filter_map(|(value, title)| Some((value.as_str()?, title.as_str())))
        .collect()
}

fn read(name: &str, field: &Value, is_required: bool, said: &str) -> Result<Option<Value>, String> {
    let choices = choices(field);
    let choose = |said: &str| {
        let is_said = |text: &str| text.to_lowercase() == said.trim().to_lowercase();
        let exact = choices.iter().find(|(value, _)| *value == said.trim());
        let near =
            || choices.iter().find(|(value, title)| is_said(value) || title.is_some_and(is_said));
        json!(exact.or_else(near).map_or(said.trim(), |(value, _)| value))
    };
    let value = match field["type"].as_str() {
        _ if said.is_empty() => {
            let default = field.get("default").filter(|default| !default.is_null()).cloned();
            return if default.is_none() && is_required {
                Err("it needs an answer".into())
            } else {
                Ok(default)
            };
        }
        Some("boolean") => json!(yes_or_no(said).ok_or("say yes or no")?),
        Some("integer" | "number") => {
            Value::Number(said.parse().map_err(|_| "it is not a number")?)
        }
        Some("array") => said.split(',').map(choose).collect(),
        _ => choose(said),
    };
    let schema = json!({"type": "object", "properties": {name: field}});
    // What cannot be checked here, the server checks.
    let Ok(format) = OutputFormat::new("form", schema) else { return Ok(Some(value)) };
    let checked = format.parse(&json!({name: value}).to_string());
    checked.map(|form| form.get(name).cloned()).map_err(|why| why.message().to_owned())
}

fn yes_or_no(said: &str) -> Option<bool> {
    match &*said.trim_end_matches(['.', '!']).to_lowercase() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}
