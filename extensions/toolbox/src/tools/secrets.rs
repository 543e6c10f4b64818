//! The files that usually hold secrets, which the file tools and the confined shell leave alone.

use std::path::Path;
use std::sync::LazyLock;

use amphi_core::{Error, ErrorKind, Result};
use globset::{GlobBuilder, GlobSet};

use super::Toolbox;
use super::root::{Located, fold_case};

static SECRETS: LazyLock<GlobSet> = LazyLock::new(|| {
    at_any_depth(&[
        "{*.env,.env[-._~]*,.envrc}",
        "id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk}",
        "*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}",
        "{.netrc,_netrc,.npmrc,.pypirc,.git-credentials,.pgpass,.my.cnf,.htpasswd,.vault-token}",
        "*.{tfstate,tfstate.backup}",
        "{.ssh,.gnupg,.aws,.azure,.config/gcloud}/**",
        "{.docker/config.json,.kube/config,.config/gh/hosts.yml}",
        "{.cargo,.gem}/credentials*",
        "{.codex/auth.json,.claude/.credentials.json}",
        // A recorder's traces hold the prompts and results of other runs.
        "runs/????????-????-????-????-????????????/trace.*",
    ])
});

/// Templates, and the public certificates that Python's packages bring.
static HARMLESS: LazyLock<GlobSet> = LazyLock::new(|| {
    at_any_depth(&["{.env,.env.*}.{example,sample,template}", "certifi/cacert.pem"])
});

fn at_any_depth(patterns: &[&str]) -> GlobSet {
    let glob = |end| GlobBuilder::new(&format!("**/{end}")).literal_separator(true).build();
    let globs: Result<Vec<_>, _> = patterns.iter().map(glob).collect();
    globs.and_then(GlobSet::new).expect("the patterns are valid")
}

pub fn has_secret_name(path: &Path) -> bool {
    let path = fold_case(path.components().collect());
    SECRETS.is_match(&path) && !HARMLESS.is_match(&path)
}

impl Toolbox {
    /// Whether the file at `below` in `place`, which is `place` itself if that is empty, is off
    /// limits. Every name on the way counts, since `.env` may be a link as well as a link's target.
    pub(super) fn is_secret(&self, place: &Located, below: &Path) -> bool {
        let file = place.absolute.join(below);
        let mut aliases = place.aliases.iter().map(|alias| alias.join(below));
        (has_secret_name(&file) || aliases.any(|alias| has_secret_name(&alias)))
            && !self.allows_secret(&file)
    }

    pub(super) fn allows_secret(&self, file: &Path) -> bool {
        self.allowed_secrets.iter().any(|open| file.starts_with(open))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn allows_secret_in(&self, folder: &Path) -> bool {
        self.allowed_secrets.iter().any(|open| open.starts_with(folder))
    }

    /// Judges by name alone, so that the answer tells nothing of the content.
    pub(super) fn refuse_secret(&self, given: &str, file: &Located) -> Result<()> {
        if self.is_secret(file, Path::new("")) {
            let why = format!(
                "`{given}` is, or leads to, a file that usually holds secrets: it cannot be read \
                 or changed unless the application opens it with `Toolbox::allow_secrets`"
            );
            return Err(Error::new(ErrorKind::Refused, why));
        }
        Ok(())
    }
}
