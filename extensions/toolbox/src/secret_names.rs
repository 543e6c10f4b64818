//! The names of the files that usually hold secrets.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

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

/// Whether such a file usually holds secrets.
pub fn has_secret_name(path: &Path) -> bool {
    let path = path.components().collect::<PathBuf>().to_string_lossy().to_lowercase();
    SECRETS.is_match(&path) && !HARMLESS.is_match(&path)
}
