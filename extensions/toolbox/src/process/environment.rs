//! The environment that a child gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, fmt};

use tokio::process::Command;

/// What programs need in order to run at all, and holds no secret.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL LANG LC_ALL LC_CTYPE TZ TMPDIR \
    SSL_CERT_FILE SSL_CERT_DIR CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOPATH JAVA_HOME VIRTUAL_ENV \
    APPDATA COMSPEC LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERPROFILE";

/// The variables that a child gets beyond a fixed, harmless list.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Sets the variables that `other` sets.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// Passes on this process's variable, if it has one and no value is set yet.
    pub fn pass(&mut self, name: impl Into<OsString>) {
        let name = name.into();
        if let Some(value) = env::var_os(&name) {
            self.0.entry(name).or_insert(value);
        }
    }

    /// All that a child gets. Of two with one name, the later holds.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> + use<> {
        let inherit = |name: &str| Some((name.into(), env::var_os(name)?));
        INHERITED.split(' ').filter_map(inherit).chain(self.0.clone())
    }

    /// A command for `program` with this environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables());
        command
    }

    /// `text` with `$NAME` in place of each value, for a child's output that goes into an error.
    pub fn conceal(&self, text: &str) -> String {
        let variables = self.0.iter();
        let secrets: Vec<_> = variables
            .map(|(name, value)| (value.to_string_lossy(), format!("${}", name.display())))
            .collect();
        amphi_core::text::conceal(
            text,
            secrets.iter().map(|(value, name)| (&**value, &**name)).collect(),
        )
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
