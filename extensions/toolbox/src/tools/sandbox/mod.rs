//! Confining a command with bubblewrap.
//!
//! The command gets a file system of its own, in which only what is named exists. Landlock would
//! not do: it cannot close a file inside a folder that it has opened, such as `.env` in the root.

mod git;
mod guards;
mod machine;
mod mounts;
mod reserve;
mod scratch;
mod seccomp;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::{env, fs};

use amphi_core::{Error, ErrorKind, Result, RunContext};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OwnedMutexGuard;

use super::{Toolbox, about};
use guards::Guards;
use mounts::{Arguments, Share};
use reserve::Reservations;
use scratch::Scratch;

/// Hands bubblewrap its options through a pipe, since variables may hold keys, and its filter.
const START: &str = r#"filter=$1; shift; exec "$@" 3<&0 4<"$filter" </dev/null"#;
const ISOLATION: &str = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts \
    --unshare-cgroup-try --die-with-parent --cap-drop ALL --seccomp 4";

type Variables = BTreeMap<OsString, OsString>;
type Turn = tokio::sync::Mutex<()>;

/// What the commands of one confined shell have in common.
pub struct Sandbox {
    toolbox: Toolbox,
    bubblewrap: PathBuf,
    variables: Variables,
    home: PathBuf,
    /// The root and the granted paths.
    granted: Vec<Share>,
    /// The system's folders and the toolchains.
    machine: Vec<Share>,
    identity: String,
    /// Holds the filter.
    folder: TempDir,
    turn: Arc<Turn>,
}

/// What must last until a command's processes are gone.
pub struct Lease {
    _reserved: Reservations,
    _stand_ins: TempDir,
    _scratch: Arc<Scratch>,
    _turn: OwnedMutexGuard<()>,
}

impl Sandbox {
    /// Fails unless a command really runs in it.
    pub fn new(toolbox: &Toolbox) -> Result<Self> {
        let tried = Self::assemble(toolbox).and_then(|sandbox| sandbox.try_out().map(|()| sandbox));
        tried.map_err(|why| unconfinable(why).with_kind(ErrorKind::Config))
    }

    fn assemble(toolbox: &Toolbox) -> Result<Self> {
        let mut granted = vec![Share::writable(toolbox.root.path())];
        for (path, is_writable) in &toolbox.granted {
            let path = path.canonicalize().map_err(about(path.display()))?;
            granted.push(if *is_writable { Share::writable(path) } else { Share::read_only(path) });
        }
        if granted.iter().any(|share| share.path.parent().is_none()) {
            return Err(Error::other("its root or a granted path is the whole file system"));
        }
        let mut variables: Variables = toolbox.environment.variables().collect();
        let home = variables.get(&OsString::from("HOME")).map(PathBuf::from);
        let home = home.filter(|home| home.is_absolute() && home.parent().is_some());
        let home = super::root::resolve(&home.unwrap_or("/home/shell".into()))?;
        let machine = machine::shares(&variables, &home, &granted, toolbox.has_network);
        let identity = git::identity(&variables, &granted);
        variables.insert("HOME".into(), home.clone().into());
        variables.insert("TMPDIR".into(), "/tmp".into());
        variables.insert("GIT_CONFIG_SYSTEM".into(), git::SETTINGS.into());

        let bubblewrap = find_program("bwrap", &granted).ok_or_else(|| {
            Error::other("`bwrap` is not on the PATH; install the package `bubblewrap`")
        })?;
        let folder = scratch::private_folder()?;
        if granted.iter().any(|share| folder.path().starts_with(&share.path)) {
            let why =
                "the temporary folder is in its root or a granted path; set TMPDIR to another";
            return Err(Error::other(why));
        }
        fs::write(folder.path().join("filter"), seccomp::filter().map_err(Error::other)?)?;
        let (toolbox, turn) = (toolbox.clone(), turn_in(toolbox.root.path()));
        Ok(Self { toolbox, bubblewrap, variables, home, granted, machine, identity, folder, turn })
    }

    fn try_out(&self) -> Result<()> {
        let scratch = Scratch::default();
        let options = self.options(&scratch, &Guards::default(), self.toolbox.root.path())?;
        let options = options.close(&[])?;
        let mut command = self.command("true").into_std();
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // If it does not read them, it says why.
        _ = child.stdin.take().map(|mut input| input.write_all(&options));
        let ended = child.wait_with_output()?;
        if ended.status.success() {
            return Ok(());
        }
        Err(Error::other(format!(
            "{} ({}). bubblewrap needs user namespaces, which a container or AppArmor may forbid",
            String::from_utf8_lossy(&ended.stderr).trim(),
            ended.status
        )))
    }

    /// The command that runs `line` in `folder`, and its input.
    pub async fn launch(
        self: &Arc<Self>,
        run: &RunContext,
        line: &str,
        folder: PathBuf,
    ) -> Result<(Command, Vec<u8>, Lease)> {
        let turn = self.turn.clone().lock_owned().await;
        let (this, scratch) = (self.clone(), run.shared_data::<scratch::OfRun>());
        let scratch = scratch.for_root(self.toolbox.root.path());
        let prepare = move || {
            let (mut reserved, stand_ins) = (Reservations::default(), scratch::private_folder()?);
            let guards =
                Guards::find(&this.toolbox, &this.granted, &this.machine, &scratch, &mut reserved)?;
            reserved.outlive_us()?;
            let mut options = this.options(&scratch, &guards, &folder)?;
            options.guard(&guards, stand_ins.path())?;
            let settings = git::settings(&this.identity, &guards, stand_ins.path())?;
            let options = options.close(&settings)?;
            let lease = Lease {
                _reserved: reserved,
                _stand_ins: stand_ins,
                _scratch: scratch,
                _turn: turn,
            };
            Ok((options, lease))
        };
        let prepared = tokio::task::spawn_blocking(prepare).await.map_err(Error::other).flatten();
        let (options, lease) =
            prepared.map_err(|why| unconfinable(why).with_kind(ErrorKind::Refused))?;
        Ok((self.command(line), options, lease))
    }

    fn options(&self, scratch: &Scratch, guards: &Guards, folder: &Path) -> io::Result<Arguments> {
        let mut options = Arguments::default();
        options.extend(ISOLATION.split_whitespace());
        if !self.toolbox.has_network {
            options.extend(["--unshare-net"]);
        }
        for (name, value) in &self.variables {
            options.extend(["--setenv".as_ref(), name.as_os_str(), value]);
        }
        options.extend(["--chdir".as_ref(), folder]);
        let shared = [&self.machine[..], &self.granted].concat();
        let mut shares = scratch.shares(&self.home, &shared)?;
        shares.extend(shared);
        options.share(shares, &guards.pinned);
        Ok(options)
    }

    fn command(&self, line: &str) -> Command {
        // The variables are for the command alone: `LD_LIBRARY_PATH` may name a folder in the root.
        let mut command = Command::new("/bin/sh");
        command.env_clear().current_dir("/").args(["-c", START, "sh"]);
        command.arg(self.folder.path().join("filter")).arg(&self.bubblewrap);
        command.args(["--args", "3", "--", "bash"]).args(super::shell::BASH_OPTIONS).arg(line);
        command
    }
}

fn unconfinable(why: Error) -> Error {
    why.with_context("the shell cannot be confined")
}

/// Looks on this process's `PATH`, but not where a command could have put a program of that name.
fn find_program(name: &str, granted: &[Share]) -> Option<PathBuf> {
    let is_safe = |path: &Path| !granted.iter().any(|share| share.lets_write(path));
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let folders = folders.filter_map(|folder| folder.canonicalize().ok()).filter(|it| is_safe(it));
    let mut programs = folders.filter_map(|folder| folder.join(name).canonicalize().ok());
    programs.find(|program| program.is_file() && is_safe(program))
}

/// Commands in one root take turns. Else one could put a link in the place of a folder between
/// the survey for another and its mounts.
fn turn_in(root: &Path) -> Arc<Turn> {
    static TURNS: LazyLock<Mutex<HashMap<PathBuf, Weak<Turn>>>> = LazyLock::new(Mutex::default);
    let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    turns.retain(|_, turn| turn.strong_count() > 0);
    let turn = turns.get(root).and_then(Weak::upgrade).unwrap_or_default();
    turns.insert(root.to_owned(), Arc::downgrade(&turn));
    turn
}
