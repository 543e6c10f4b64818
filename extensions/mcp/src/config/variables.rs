//! Filling in `${NAME}` and `~`.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, Path};

use amphi_toolbox::process::Environment;

use super::document::BACKSLASHES;

pub struct Variables<'a> {
    pub project: &'a Path,
    /// What came from the environment, which errors must not show.
    pub secrets: Environment,
}

impl<'a> Variables<'a> {
    pub fn new(project: &'a Path) -> Self {
        Self { project, secrets: Environment::default() }
    }

    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            expanded = expanded + before + &self.value(name)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// No shell sees a command or its arguments, so none would fill in the `~`.
    pub fn expand_path(&mut self, text: &str) -> Result<String, String> {
        // As JSON, `C:\temp` holds a tab.
        if text.get(1..2) == Some(":") && text.contains(char::is_control) {
            return Err(format!("a path has a control character; {BACKSLASHES}"));
        }
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']))
        {
            Some(rest) => Ok(self.value("userHome")? + &self.expand(rest)?),
            None => self.expand(text),
        }
    }

    fn value(&mut self, given: &str) -> Result<String, String> {
        let (name, default) =
            given.split_once(":-").map_or((given, None), |(name, it)| (name, Some(it)));
        let name = name.trim().trim_start_matches("env:");
        let value = match name {
            "workspaceFolder" => Some(self.project.display().to_string()),
            "userHome" => env::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
            _ if name.starts_with("input:") => {
                return Err(format!(
                    "only an editor can ask for `${{{name}}}`; use `${{env:NAME}}`"
                ));
            }
            "HOME" | "PATH" | "PWD" => env::var(name).ok(),
            _ => env::var(name).ok().inspect(|value| self.secrets.set(name, value)),
        };
        let value = value.filter(|value| !value.is_empty() || default.is_none());
        value
            .or(default.map(String::from))
            .ok_or_else(|| format!("the variable `{name}` is not set"))
    }
}
