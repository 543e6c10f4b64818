//! Checking a model's settings, and putting its parts together.

use std::time::Duration;

use amphi_core::{Model, Result};
use url::Url;

use super::access::is_secret;
use super::builder::{ModelBuilder, Traffic};
use super::clouds;
use super::vendors::{OUTSIDE, Vendor, sections};
use crate::encode::Encoder;
use crate::profile::{self, Profile};
use crate::transport::{
    Http, Learned, Limiter, Link, Player, Recorder, Replayed, Timeouts, backend,
};

/// The model that `AMPHI_MODEL` names, with `AMPHI_BASE_URL`, `AMPHI_BEHAVES_AS` and
/// `AMPHI_PROFILE` if they are set.
pub fn model_from_env() -> Result<Model> {
    ModelBuilder::from_env()?.build()
}

impl ModelBuilder {
    /// Checks the settings, and makes the model. Nothing is sent yet.
    ///
    /// # Errors
    /// If the name, the URL, a header or a recording is not valid, or a needed key is missing.
    pub fn build(self) -> Result<Model> {
        let (vendor, name, base, encoder) = self.encoder()?;
        #[cfg(feature = "prices")]
        let prices = self.prices(vendor, &encoder.options.model, encoder.options.is_own);
        let path = encoder.adapter.path(base.path().trim_end_matches('/'));
        let (own_headers, assets) = (encoder.adapter.headers(), self.assets.clone());
        let encoder = Learned::new(encoder);
        let model = match self.player()? {
            Some(player) => Model::new(Replayed { name, encoder, assets, player }),
            None => {
                let link = self.link(vendor, base, &path, own_headers)?;
                Model::new(Http { name, encoder, assets, link })
            }
        };
        #[cfg(feature = "prices")]
        let model = prices.into_iter().fold(model, Model::priced);
        Ok(model)
    }

    /// The recording that answers in place of the provider, if there is one.
    pub(super) fn player(&self) -> Result<Option<Player>> {
        match &self.traffic {
            Traffic::Live | Traffic::Record(_) => Ok(None),
            Traffic::ReplayFile(path) => Player::open(path).map(Some),
            Traffic::ReplayText(text) => Player::new(text, "the recording".into()).map(Some),
        }
    }

    /// The way to `path`, which begins with the base URL's own.
    pub(super) fn link(
        self,
        vendor: &Vendor,
        base: Url,
        path: &str,
        own_headers: Vec<(&'static str, &'static str)>,
    ) -> Result<Link> {
        let recorder = match &self.traffic {
            Traffic::Record(path) => Some(Recorder::new(path)?),
            _ => None,
        };
        let (headers, mut secrets) = self.headers(vendor, &base, own_headers)?;
        let has_key = self.api_key.is_some() || headers.values().any(|value| value.is_sensitive());
        let auth = match self.auth {
            None if !has_key => clouds::credentials(vendor.prefix, &base)?,
            auth => auth,
        };
        self.limiter.as_ref().map_or(Ok(()), Limiter::verify)?;
        base.query_pairs()
            .filter(|(name, _)| is_secret(name))
            .for_each(|(_, key)| secrets.add(&key));
        let url = endpoint(base, path);
        #[cfg(not(target_family = "wasm"))]
        let client = match self.client {
            Some(client) => backend::checked(client, &url, &headers, auth.is_some())?,
            None => backend::client(&url, self.connect_timeout, self.proxy)?,
        };
        #[cfg(target_family = "wasm")]
        let client = backend::client(&url, self.connect_timeout, self.proxy)?;
        let or_minutes = |minutes| self.idle_timeout.unwrap_or(Duration::from_mins(minutes));
        let silence = or_minutes(if self.options.stream { 5 } else { 10 });
        let timeouts = Timeouts {
            silence,
            keep_alives: or_minutes(10),
            are_defaults: self.idle_timeout.is_none(),
        };
        let (limiter, retries) = (self.limiter, self.retries);
        Ok(Link { client, url, headers, auth, limiter, secrets, retries, timeouts, recorder })
    }

    /// The list prices of a model that is the vendor's to charge for.
    #[cfg(feature = "prices")]
    pub(super) fn prices(
        &self,
        vendor: &Vendor,
        model: &str,
        is_own: bool,
    ) -> Option<impl amphi_core::provider::Prices + use<>> {
        let is_charged = (is_own || vendor.is_preset)
            && !matches!(vendor.prefix, "" | "ollama" | "lmstudio" | "llamacpp" | "vllm");
        let spec = format!("{}:{}", vendor.prefix, self.like(model));
        is_charged.then(|| crate::prices::PriceTable::bundled().of(&spec))
    }

    /// What the model can do, by its name and these settings. It needs no key.
    ///
    /// # Errors
    /// If the name, the URL or a rule is not valid.
    pub fn resolved_profile(&self) -> Result<Profile> {
        Ok(self.encoder()?.3.options.profile)
    }

    /// The vendor, the model's name, its base URL and its encoder.
    pub(super) fn encoder(&self) -> Result<(&'static Vendor, String, Url, Encoder)> {
        let (vendor, model) = match self.options.format {
            Some(_) => {
                (&OUTSIDE, self.spec.split_once(':').map_or(&*self.spec, |(_, model)| model))
            }
            None => Vendor::of(&self.spec)?,
        };
        let is_outside = self.options.format.is_some();
        let name =
            if is_outside { self.spec.clone() } else { format!("{}:{model}", vendor.prefix) };
        let like = self.like(model);
        let is_claude = like.contains("claude");
        let base = self.base(vendor, is_claude)?;
        let protocol = vendor.protocol(is_claude, &base)?;

        let mut options = self.options.clone();
        options.model = model.to_owned();
        options.is_own =
            (base.host_str() == vendor.host() && !vendor.is_preset) || (vendor.owns)(like);
        options.is_on_vertex = vendor.prefix == "vertex";
        // Vertex puts a model's date after an `@`.
        let undated = like.split('@').next().unwrap_or(like);
        options.profile =
            profile::look_up(&sections(protocol, options.is_own, is_claude), undated)?;
        options.profile.window = options.context_window.or(options.profile.window);
        options.profile.apply(&self.rules)?;
        // Signatures are good only for whoever made them, which a prefix alone does not always say.
        let issuer = match (vendor.prefix, model.split_once('/')) {
            ("openrouter", Some((author, _))) => format!("openrouter/{author}"),
            (cloud @ ("bedrock" | "vertex"), _) if is_claude => format!("{cloud}/anthropic"),
            (prefix, _) if options.is_own && prefix != "bedrock" => prefix.to_owned(),
            _ => name.clone(),
        };
        let adapter = (!is_outside).then(|| vendor.adapter(protocol, &options)).transpose()?;
        Ok((vendor, name, base, Encoder::new(adapter, issuer.into(), options)?))
    }

    /// The name of the model that this one behaves as.
    pub(super) fn like<'a>(&'a self, model: &'a str) -> &'a str {
        let Some(like) = self.behaves_as.as_deref() else { return model };
        Vendor::of(like).map_or(like.trim(), |(_, name)| name)
    }
}

/// The base URL with another path. Its query stays.
fn endpoint(mut url: Url, path: &str) -> Url {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let query = format!("{}&{query}", url.query().unwrap_or_default());
    url.set_path(path);
    url.set_query(Some(query.trim_matches('&')).filter(|query| !query.is_empty()));
    url
}
