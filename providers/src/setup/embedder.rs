//! The settings of an embedding model, and putting its parts together.

use std::path::PathBuf;
use std::time::Duration;

use amphi_core::Result;
use amphi_core::embedding::Embedder;
use serde_json::Value;

use super::builder::{ModelBuilder, model, variable};
use super::vendors::Vendor;
use crate::embed::{EmbedOptions, Format, Hosted, Prefixes};
use crate::error::misconfigured;
use crate::transport::{Auth, Limiter, Route};

/// Begins to set up the embedding model that `spec` names, such as `openai:text-embedding-3-small`.
///
/// The prefixes are those of [`model`], and with the feature of that name `local`, as in
/// `local:sentence-transformers/all-MiniLM-L6-v2` or `local:path/to/folder`.
pub fn embedder(spec: impl Into<String>) -> EmbedderBuilder {
    EmbedderBuilder { access: model(spec), options: EmbedOptions::default() }
}

/// The embedding model that `AMPHI_EMBEDDER` names, with `AMPHI_EMBEDDER_BASE_URL` if that is set.
pub fn embedder_from_env() -> Result<Embedder> {
    EmbedderBuilder::from_env()?.build()
}

/// The settings of an embedding model. [`embedder`] makes one.
#[must_use = "call `build` to get the embedder"]
#[derive(Clone, Debug)]
pub struct EmbedderBuilder {
    access: ModelBuilder,
    options: EmbedOptions,
}

macro_rules! as_for_models {
    ($($(#[$when:meta])* $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$when])*
        #[doc = concat!("As [`ModelBuilder::", stringify!($name), "`].")]
        pub fn $name(self, $($argument: $type),*) -> Self {
            Self { access: self.access.$name($($argument),*), ..self }
        }
    )*};
}

impl EmbedderBuilder {
    /// The settings that [`embedder_from_env`] uses, to add more to.
    pub fn from_env() -> Result<Self> {
        let unset =
            || misconfigured("set AMPHI_EMBEDDER, for example to `openai:text-embedding-3-small`");
        let builder = embedder(variable("AMPHI_EMBEDDER").ok_or_else(unset)?);
        Ok(variable("AMPHI_EMBEDDER_BASE_URL").into_iter().fold(builder, Self::base_url))
    }

    /// Shorter vectors, from a model that was trained for that. It becomes part of the name.
    pub fn dimensions(mut self, count: usize) -> Self {
        self.options.dimensions = Some(count);
        self
    }

    /// What is put before each query and each document, for a model that was trained so, in place
    /// of any that Amphi knows of. It becomes part of the name.
    pub fn prefixes(mut self, query: impl Into<String>, document: impl Into<String>) -> Self {
        self.options.prefixes = Some(Prefixes { query: query.into(), document: document.into() });
        self
    }

    /// Whether a text that is too long for the model is cut at its end, where the provider can do
    /// that. By default it is an error, and a local model reads it in several windows.
    pub fn truncate(mut self, on: bool) -> Self {
        self.options.truncate = on;
        self
    }

    /// The most texts in one request, in place of the limit that Amphi knows for the provider.
    pub fn batch_size(mut self, texts: usize) -> Self {
        self.options.batch_size = Some(texts);
        self
    }

    as_for_models! {
        base_url(url: impl Into<String>);
        api_key(key: impl Into<String>);
        auth(auth: impl Auth);
        limiter(limiter: &Limiter);
        header(name: impl Into<String>, value: impl Into<String>);
        extra_body(fields: Value);
        behaves_as(model: impl Into<String>);
        max_retries(retries: u32);
        max_retry_delay(delay: Duration);
        connect_timeout(limit: Duration);
        idle_timeout(limit: Duration);
        proxy(url: impl Into<String>);
        #[cfg(not(target_family = "wasm"))]
        client(client: reqwest::Client);
        record(path: impl Into<PathBuf>);
        replay(path: impl Into<PathBuf>);
        replay_text(recording: impl Into<String>);
    }

    /// Checks the settings, and makes the embedder. Nothing is sent or downloaded yet.
    ///
    /// # Errors
    /// As [`ModelBuilder::build`], and if the provider has no embeddings.
    pub fn build(self) -> Result<Embedder> {
        self.options.verify()?;
        match self.access.spec.split_once(':') {
            #[cfg(all(feature = "local", not(target_family = "wasm")))]
            Some((prefix, model)) if prefix.trim().eq_ignore_ascii_case("local") => {
                super::local::build(model.trim(), &self.access, self.options)
            }
            Some((prefix, _)) if prefix.trim().eq_ignore_ascii_case("local") => {
                Err(misconfigured("`local:` needs Amphi's `local` feature"))
            }
            Some(_) => self.hosted(),
            None => Err(misconfigured(format!(
                "{:?} names no embedding model: write PROVIDER:MODEL, such as \
                 openai:text-embedding-3-small or local:sentence-transformers/all-MiniLM-L6-v2",
                self.access.spec
            ))),
        }
    }

    fn hosted(self) -> Result<Embedder> {
        let Self { access, options } = self;
        let (vendor, model) = Vendor::of(&access.spec)?;
        let (model, format) = (model.to_owned(), Format::of(vendor.prefix, access.like(model))?);
        vendor.check_cloud()?;
        let extra_body = access.options.extra_body.clone();
        if !extra_body.is_object() {
            return Err(misconfigured("`extra_body` takes a JSON object"));
        }
        let base = access.base(vendor, false)?;
        #[cfg(feature = "prices")]
        let prices = {
            let is_own = format == Format::OpenAi || base.host_str() == vendor.host();
            access.prices(vendor, &model, is_own || (vendor.owns)(&model))
        };
        let path = format.path(base.path().trim_end_matches('/'), &model);
        let route = match access.player()? {
            Some(player) => Route::Replayed(player),
            None => Route::Live(Box::new(access.link(vendor, base, &path, Vec::new())?)),
        };
        let name = options.name(&format!("{}:{model}", vendor.prefix));
        let prefixes = options.prefixes.clone().unwrap_or_else(|| format.prefixes());
        let embedder =
            Embedder::new(Hosted { name, model, format, options, prefixes, extra_body, route });
        #[cfg(feature = "prices")]
        let embedder = prices.into_iter().fold(embedder, Embedder::priced);
        Ok(embedder)
    }
}
