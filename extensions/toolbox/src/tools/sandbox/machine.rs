//! What a command sees of the machine: programs, libraries and toolchains, all read-only.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Variables;
use super::mounts::{Access, Share};
use crate::secret_names::has_secret_name;

/// Not `/run` and `/var`, where services have their sockets and their data, nor `/opt` and
/// `/usr/src`, where applications keep their own `.env`.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /libx32 /etc /nix/store /snap \
    /home/linuxbrew/.linuxbrew /sys/devices/system/cpu /sys/fs/cgroup";
const IN_HOME: &str = ".rustup .nvm/versions .volta .bun/bin .deno/bin .pyenv .rbenv .rvm .asdf \
    .sdkman/candidates .ghcup .opam .local/share/uv/python .local/share/uv/tools \
    .local/share/mise/installs .local/share/pipx/venvs .local/share/fnm";
const CACHES_IN_HOME: &str = "go/pkg/mod .m2/repository";
const NAMED_BY: &str = "RUSTUP_HOME JAVA_HOME VIRTUAL_ENV SSL_CERT_FILE SSL_CERT_DIR";

pub fn shares(
    variables: &Variables,
    home: &Path,
    granted: &[Share],
    has_network: bool,
) -> Vec<Share> {
    let homes = [Some(home.to_owned()), env::home_dir().and_then(|own| own.canonicalize().ok())];
    let mut shares: Vec<Share> = Vec::new();
    let mut wanted: Vec<_> = entries(Path::new("/usr")).filter(|it| !it.ends_with("src")).collect();
    wanted.extend(SYSTEM.split_whitespace().map(PathBuf::from));
    let system = wanted.len();
    wanted.extend(toolchains(variables, home, has_network));
    for (number, path) in wanted.into_iter().enumerate().filter(|(_, path)| path.is_absolute()) {
        // A command could point such a link anywhere, for the next shell to show.
        let is_granted = |path: &Path| granted.iter().any(|share| path.starts_with(&share.path));
        let mut ways = path.ancestors().filter_map(|folder| folder.canonicalize().ok());
        let Ok(real) = path.canonicalize() else { continue };
        let holds_home = homes.iter().flatten().any(|home| home.starts_with(&real));
        if number >= system
            && (holds_home || real == Path::new("/tmp") || ways.any(|way| is_granted(&way)))
        {
            continue;
        }
        // The private home folder covers whatever holds it.
        let is_shown = |shares: &[Share], path: &Path| {
            let reaches = |top: &Path| !path.starts_with(home) || top.starts_with(home);
            shares.iter().any(|share| path.starts_with(&share.path) && reaches(&share.path))
        };
        if !is_shown(&shares, &real) {
            shares.push(Share::read_only(&real));
            if number >= system {
                shares.extend(entries(&real).filter(|it| has_secret_name(it)).filter_map(hide));
            }
        }
        if !is_shown(&shares, &path) {
            shares.push(Share { path, access: Access::Link(real) });
        }
    }
    // A link inside a folder that is shown is there already.
    let folders: Vec<_> =
        shares.iter().filter(|it| it.access == Access::ReadOnly).cloned().collect();
    shares.retain(|share| {
        !matches!(share.access, Access::Link(_))
            || !folders.iter().any(|folder| share.path.starts_with(&folder.path))
    });
    // In container images, it is often inside a folder that is shown.
    let cargo = cargo_home(variables, home).canonicalize().unwrap_or_default();
    if folders.iter().any(|folder| cargo.starts_with(&folder.path)) {
        shares.extend(
            ["credentials", "credentials.toml"]
                .map(|name| cargo.join(name))
                .into_iter()
                .filter_map(hide),
        );
    }
    hide_private(Path::new("/etc"), &mut shares);
    hide_private(Path::new("/usr/local/etc"), &mut shares);
    shares
}

fn cargo_home(variables: &Variables, home: &Path) -> PathBuf {
    variables.get(OsStr::new("CARGO_HOME")).map_or(home.join(".cargo"), PathBuf::from)
}

fn toolchains(variables: &Variables, home: &Path, has_network: bool) -> Vec<PathBuf> {
    let variable = |name: &str| variables.get(OsStr::new(name));
    let mut paths: Vec<_> = IN_HOME.split_whitespace().map(|name| home.join(name)).collect();
    paths.extend(NAMED_BY.split_whitespace().filter_map(variable).map(PathBuf::from));
    let cargo = cargo_home(variables, home);
    paths.push(cargo.join("bin"));
    // It says where packages come from, but may hold a login too.
    let settings = cargo.join("config.toml");
    if fs::read_to_string(&settings)
        .is_ok_and(|text| !text.contains("token") && !text.contains('@'))
    {
        paths.push(settings);
    }
    if has_network {
        // Package managers then fill caches of their own, which read-only ones would prevent.
        paths.push("/etc/resolv.conf".into());
    } else {
        paths.extend(["registry", "git"].map(|name| cargo.join(name)));
        paths.extend(CACHES_IN_HOME.split_whitespace().map(|name| home.join(name)));
    }
    for folder in variable("PATH").into_iter().flat_map(env::split_paths) {
        if let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) {
            let is_environment =
                ["pyvenv.cfg", "conda-meta"].iter().any(|it| prefix.join(it).exists());
            paths.extend(
                (is_environment || prefix.parent() == Some("/opt".as_ref()))
                    .then(|| prefix.to_owned()),
            );
            paths.extend(["lib", "lib64", "libexec", "include"].map(|name| prefix.join(name)));
        }
        paths.push(folder);
    }
    paths
}

/// Hides secrets, and what is not for everyone, such as `/etc/shadow`, which root's command would own.
fn hide_private(folder: &Path, shares: &mut Vec<Share>) {
    for path in entries(folder) {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        // The certificates that everyone trusts are `.pem` files too.
        let is_certificate = path.extension().is_some_and(|it| it == "pem")
            && path
                .iter()
                .any(|name| ["certs", "pki", "ca-certificates"].iter().any(|it| name == *it));
        let is_secret = metadata.is_file() && has_secret_name(&path) && !is_certificate;
        if is_secret || metadata.permissions().mode() & 0o004 == 0 {
            shares.extend(hide(path));
        } else if metadata.is_dir() {
            hide_private(&path, shares);
        }
    }
}

fn hide(path: PathBuf) -> Option<Share> {
    (!path.is_symlink()).then_some(Share { path, access: Access::Hidden })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
