//! One server of the file, as a client.

use std::path::Path;

use serde_json::{Map, Value};

use super::document::plain;
use super::variables::Variables;
use crate::{Client, OverHttp, OverStdio};

#[derive(Clone)]
pub enum Entry {
    Stdio(Client<OverStdio>),
    Http(Client<OverHttp>),
}

/// Its errors name fields, and never their values, which may be keys.
struct Fields<'a>(&'a Map<String, Value>);

impl Entry {
    /// `None` if it is disabled.
    pub fn read(
        name: &str,
        fields: &Value,
        mut variables: Variables<'_>,
    ) -> Result<Option<Self>, String> {
        let fields = Fields(fields.as_object().ok_or("it is not an object")?);
        if fields.flag("disabled")? == Some(true) || fields.flag("enabled")? == Some(false) {
            return Ok(None);
        }
        let kind = fields.text(&["type", "transport", "transportType"])?.map(|kind| plain(&kind));
        let url = fields.text(&["url", "serverUrl", "httpUrl"])?;
        let is_local = match (kind.as_deref(), fields.get(&["command"]), &url) {
            (Some("stdio" | "local"), ..) | (None, Some(_), None) => true,
            (Some("http" | "streamablehttp" | "remote"), ..) | (None, None, Some(_)) => false,
            (Some("sse"), ..) => {
                return Err(
                    "the old SSE transport is not supported; use the server's address for \
                    streamable HTTP, which often ends in `/mcp`, with the type `http`"
                        .into(),
                );
            }
            (Some(_), ..) => return Err("its `type` is neither `stdio` nor `http`".into()),
            (None, None, None) => return Err("it has neither a `command` nor a `url`".into()),
            (None, ..) => {
                return Err("it has both a `command` and a `url`; say which with `type`".into());
            }
        };
        Ok(Some(if is_local {
            Self::Stdio(fields.select(name, fields.child(&mut variables)?, variables)?)
        } else {
            let mut client = Client::http(variables.expand(&url.ok_or("it has no `url`")?)?);
            for (name, value) in fields.pairs(&["headers"])? {
                client = client.header(name, variables.expand(&value)?.trim());
            }
            Self::Http(fields.select(name, client, variables)?)
        }))
    }
}

impl Fields<'_> {
    fn child(&self, variables: &mut Variables<'_>) -> Result<Client<OverStdio>, String> {
        if self.get(&["envFile"]).is_some() {
            return Err("`envFile` is not read; name the variables in `env`, as `${NAME}`".into());
        }
        let mut words = match self.get(&["command"]).ok_or("it has no `command`")? {
            Value::String(line)
                if is_program(&variables.expand_path(line.trim())?, variables.project) =>
            {
                vec![line.trim().to_owned()]
            }
            _ => self.words(&["command"])?,
        };
        words.extend(self.words(&["args", "arguments"])?);
        let words: Vec<_> =
            words.iter().map(|word| variables.expand_path(word)).collect::<Result<_, _>>()?;
        let (program, args) = words.split_first().ok_or("its `command` is empty")?;
        let mut client = Client::stdio(program).args(args);
        for (name, value) in self.pairs(&["env", "environment"])? {
            client = client.env(name, variables.expand(&value)?);
        }
        // A project's file is written for the project's folder.
        let folder = variables.expand_path(&self.text(&["cwd"])?.unwrap_or_default())?;
        Ok(client.current_dir(variables.project.join(folder)))
    }

    fn select<T>(
        &self,
        name: &str,
        client: Client<T>,
        variables: Variables<'_>,
    ) -> Result<Client<T>, String> {
        let client = client.for_entry(name, variables.secrets).prefix(format!("{name}_"));
        let client = client.except(self.words(&["disabledTools", "excludeTools"])?);
        let picks = ["enabledTools", "includeTools", "allowedTools"];
        Ok(if self.get(&picks).is_some() { client.only(self.words(&picks)?) } else { client })
    }

    /// The first of these fields that is there, and not blank.
    fn get(&self, names: &[&'static str]) -> Option<&Value> {
        let is_blank = |value: &Value| {
            value.is_null() || value.as_str().is_some_and(|it| it.trim().is_empty())
        };
        let mut fields = self.0.iter().filter(|(_, value)| !is_blank(value));
        fields
            .find(|(key, _)| names.iter().any(|name| plain(name) == plain(key)))
            .map(|(_, value)| value)
    }

    fn text(&self, names: &[&'static str]) -> Result<Option<String>, String> {
        let text = |value: &Value| value.as_str().map(|text| text.trim().to_owned());
        self.get(names)
            .map(|value| text(value).ok_or(format!("its `{}` is not a string", names[0])))
            .transpose()
    }

    fn flag(&self, name: &'static str) -> Result<Option<bool>, String> {
        let flag = |value| match &*scalar(value)?.trim().to_lowercase() {
            "true" | "yes" | "1" => Some(true),
            "false" | "no" | "0" => Some(false),
            _ => None,
        };
        self.get(&[name])
            .map(|value| flag(value).ok_or(format!("its `{name}` is neither true nor false")))
            .transpose()
    }

    /// A list, or one line as a shell would split it.
    fn words(&self, names: &[&'static str]) -> Result<Vec<String>, String> {
        let words = match self.get(names) {
            None => Some(Vec::new()),
            Some(Value::Array(words)) => words.iter().map(scalar).collect(),
            // A backslash is a path's, and no escape.
            Some(Value::String(line)) => shlex::split(&line.replace('\\', "\0"))
                .map(|words| words.iter().map(|word| word.replace('\0', "\\")).collect()),
            Some(_) => None,
        };
        words.ok_or(format!("its `{}` is not a list of strings", names[0]))
    }

    fn pairs(&self, names: &[&'static str]) -> Result<Vec<(String, String)>, String> {
        let pair =
            |(name, value): (&String, &Value)| Some((name.trim().to_owned(), scalar(value)?));
        let pairs = match self.get(names) {
            None => Some(Vec::new()),
            Some(Value::Object(pairs)) => {
                pairs.iter().filter(|(_, it)| !it.is_null()).map(pair).collect()
            }
            Some(Value::Array(none)) if none.is_empty() => Some(Vec::new()),
            Some(_) => None,
        };
        pairs.ok_or(format!("its `{}` is not an object of strings", names[0]))
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Whether a command is one program, whose path may have spaces, rather than a line with arguments.
fn is_program(command: &str, project: &Path) -> bool {
    !command.contains([' ', '"', '\'']) || project.join(command).is_file()
}
