//! Where a local model is: in a folder, or on Hugging Face with the settings of its own clients.

use std::path::{Path, PathBuf};
use std::time::Duration;

use amphi_core::Result;
use amphi_core::embedding::Embedder;
use url::Url;

use super::builder::{ModelBuilder, Traffic, variable};
use crate::embed::EmbedOptions;
use crate::error::misconfigured;
use crate::local::{Hub, Local, Source, fingerprint};

pub(super) fn build(model: &str, access: &ModelBuilder, options: EmbedOptions) -> Result<Embedder> {
    let spec = format!("local:{model}");
    if !matches!(access.traffic, Traffic::Live) {
        return Err(misconfigured(format!("`{spec}` sends no texts, so it has no recordings")));
    }
    let (name, source) = if Path::new(model).is_dir() {
        let print = fingerprint(model.as_ref())
            .map_err(|why| why.with_context(format_args!("`{spec}`")))?;
        (format!("local:folder-{print:016x}"), Source::Folder(std::path::absolute(model)?))
    } else {
        (spec.clone(), Source::Hub(Box::new(hub(model, access)?)))
    };
    Ok(Embedder::new(Local::new(options.name(&name), spec, source, options)))
}

fn hub(model: &str, access: &ModelBuilder) -> Result<Hub> {
    let (repository, revision) = model.split_once('@').unwrap_or((model, "main"));
    // Both go into a URL and a path.
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
    };
    if repository.split('/').count() != 2
        || !repository.split('/').chain(revision.split('/')).all(is_plain)
    {
        return Err(misconfigured(format!(
            "{model:?} is neither a folder nor a name on Hugging Face, such as \
             sentence-transformers/all-MiniLM-L6-v2"
        )));
    }
    let endpoint = access.base_url.clone().or_else(|| variable("HF_ENDPOINT"));
    let endpoint = Url::parse(endpoint.as_deref().unwrap_or("https://huggingface.co")).ok();
    let endpoint =
        endpoint.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            misconfigured(
                "HF_ENDPOINT or the base URL is not valid: write it like https://huggingface.co",
            )
        })?;

    let home = path("HF_HOME").or_else(|| {
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        Some(caches?.join("huggingface"))
    });
    let cache = path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE"));
    let cache = cache.or_else(|| Some(home.as_ref()?.join("hub")));
    let saved_token = || {
        let file = path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token")))?;
        std::fs::read_to_string(file).ok()
    };
    // A server that the code has chosen does not get the token that is meant for Hugging Face.
    let is_implied = access.base_url.is_none() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    let implied = || is_implied.then(|| variable("HF_TOKEN").or_else(saved_token))?;
    let token = access.api_key.clone().or_else(implied).map(|token| token.trim().to_owned());
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    Ok(Hub {
        repository: repository.into(),
        revision: revision.into(),
        endpoint,
        token: token.filter(|token| !token.is_empty()),
        cache: cache.ok_or_else(|| misconfigured("there is no home folder: set HF_HOME"))?,
        is_offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
        client: access.client.clone(),
        proxy: access.proxy.clone(),
        connect_timeout: access.connect_timeout,
        silence: access.idle_timeout.unwrap_or(Duration::from_secs(seconds.unwrap_or(60))),
        retries: access.retries,
    })
}

fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|it| matches!(&*it.to_lowercase(), "1" | "on" | "yes" | "true"))
}
