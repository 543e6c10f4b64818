//! Letting a command use git, but not choose what the user's own git will run.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use super::guards::Guards;
use super::mounts::Share;
use super::reserve::Placeholder;
use super::{Variables, find_program};

pub const SETTINGS: &str = "/run/amphi/gitconfig";
const EXCLUDED: &str = "/run/amphi/gitignore";

/// The parts of a repository that name programs, or say where its settings are.
pub fn controls(repository: &Path) -> Vec<(PathBuf, Placeholder)> {
    if !repository.is_dir() {
        return vec![(repository.to_owned(), Placeholder::Forbidden)];
    }
    let parts = [
        ("config", Placeholder::File("")),
        ("config.worktree", Placeholder::File("")),
        ("hooks", Placeholder::Folder),
        // git refuses an empty one, and this one names the repository itself.
        ("commondir", Placeholder::File(".\n")),
    ];
    parts.map(|(name, placeholder)| (repository.join(name), placeholder)).into()
}

/// The user's name and address, as settings. The rest of the user's settings may hold tokens.
pub fn identity(variables: &Variables, granted: &[Share]) -> String {
    let Some(git) = find_program("git", granted) else { return String::new() };
    let setting = |key: &str| {
        let mut command = Command::new(&git);
        command.args(["config", "--global", "--includes", "--get", &format!("user.{key}")]);
        command.env_clear().envs(variables.iter().filter(|(name, _)| *name == "HOME"));
        let said = command.current_dir("/").stdin(Stdio::null()).output().ok()?;
        let value = String::from_utf8(said.stdout).ok().filter(|_| said.status.success())?;
        let value = value.trim().replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ");
        Some(format!("[user]\n{key} = \"{value}\"\n"))
    };
    ["name", "email"].into_iter().filter_map(setting).collect()
}

/// Writes the command's settings into `folder`, and says where it is to see them.
pub fn settings(
    identity: &str,
    guards: &Guards,
    folder: &Path,
) -> io::Result<[(PathBuf, &'static str); 2]> {
    let mut settings = format!("[include]\npath = /etc/gitconfig\n{identity}");
    if !guards.unreal.is_empty() {
        // A stand-in has the size and the age of its file, and nothing else.
        settings += &format!(
            "[core]\nexcludesFile = {EXCLUDED}\ncheckStat = minimal\ntrustctime = false\n"
        );
    }
    let mut excluded = Vec::new();
    for path in &guards.unreal {
        let mut around = path.ancestors().skip(1);
        let top = around.find(|folder| folder.join(".git").exists());
        // With no repository yet, `git init` may make one in any folder around it.
        let (start, rest) = match top.and_then(|top| path.strip_prefix(top).ok()) {
            Some(rest) => (&b"/"[..], rest.as_os_str()),
            None => (&b"**/"[..], path.file_name().unwrap_or_default()),
        };
        excluded.extend(start);
        for byte in rest.as_bytes() {
            match byte {
                b'\n' | b'\r' => excluded.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => excluded.extend([b'\\', *byte]),
                _ => excluded.push(*byte),
            }
        }
        excluded.push(b'\n');
    }
    let files = [(folder.join("gitconfig"), SETTINGS), (folder.join("gitignore"), EXCLUDED)];
    fs::write(&files[0].0, settings)?;
    fs::write(&files[1].0, excluded)?;
    Ok(files)
}
