//! Checking a model's settings, and putting its parts together.

use std::time::Duration;

use amphi_core::text::is_this_machine;
use amphi_core::{Model, Result};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::builder::{ModelBuilder, Traffic, variable};
use super::vendors::{VENDORS, Vendor};
use crate::encode::{Adapter, Encoder};
use crate::error::misconfigured;
use crate::transport::{Http, Player, Recorder, Replayed, Secrets, backend};

/// The model that `AMPHI_MODEL` names, at `AMPHI_BASE_URL` if that is set.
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
        let assets = self.assets.clone();

        let (recorder, player) = match &self.traffic {
            Traffic::Live => (None, None),
            Traffic::Record(path) => (Some(Recorder::new(path)?), None),
            Traffic::ReplayFile(path) => (None, Some(Player::open(path)?)),
            Traffic::ReplayText(text) => (None, Some(Player::new(text, "the recording".into())?)),
        };
        if let Some(player) = player {
            return Ok(Model::new(Replayed { name, encoder, assets, player }));
        }

        let (headers, mut secrets) = self.headers(vendor, &base, &*encoder.adapter)?;
        base.query_pairs()
            .filter(|(name, _)| is_secret(name))
            .for_each(|(_, key)| secrets.add(&key));
        let url = endpoint(base, &*encoder.adapter);
        #[cfg(not(target_family = "wasm"))]
        let client = match self.client {
            Some(client) => backend::checked(client, &headers)?,
            None => backend::client(&url, self.connect_timeout, self.proxy)?,
        };
        #[cfg(target_family = "wasm")]
        let client = backend::client(&url, self.connect_timeout, self.proxy)?;
        let minutes = if self.options.stream { 5 } else { 10 };
        let idle_timeout = self.idle_timeout.unwrap_or(Duration::from_secs(minutes * 60));
        let retries = self.retries;
        let http = Http {
            name,
            encoder,
            assets,
            client,
            url,
            headers,
            secrets,
            retries,
            idle_timeout,
            recorder,
        };
        Ok(Model::new(http))
    }

    /// The vendor, the model's name, its base URL and its encoder.
    pub(super) fn encoder(&self) -> Result<(&'static Vendor, String, Url, Encoder)> {
        let (vendor, model) = Vendor::of(&self.spec)?;
        let (name, base) = (format!("{}:{model}", vendor.prefix), self.base(vendor)?);
        let mut options = self.options.clone();
        options.model = model.to_owned();
        options.is_own = base.host_str() == vendor.host() || (vendor.owns)(model);
        // Signatures are good only for whoever made them, which a prefix alone does not always say.
        let issuer = match (vendor.prefix, model.split_once('/')) {
            ("openrouter", Some((author, _))) => format!("openrouter/{author}"),
            (prefix, _) if options.is_own => prefix.to_owned(),
            _ => name.clone(),
        };
        let adapter = vendor.adapter(options.clone())?;
        let encoder = Encoder::new(adapter, issuer, &options, self.extra_body.clone())?;
        Ok((vendor, name, base, encoder))
    }

    fn base(&self, vendor: &Vendor) -> Result<Url> {
        let is_ollama = vendor.prefix == "ollama";
        let given = self.base_url.clone().or_else(|| variable("OLLAMA_HOST").filter(|_| is_ollama));
        let text = given.as_deref().map_or(vendor.base_url, str::trim);
        // Ollama's own clients take a bare host.
        let is_bare = is_ollama && !text.contains("://");
        let url = if is_bare { Url::parse(&format!("http://{text}")) } else { Url::parse(text) };
        let mut url =
            url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                misconfigured(format!(
                    "the base URL is not valid: write it like {}",
                    vendor.base_url
                ))
            })?;
        if is_bare && !text.trim_start_matches("[::").contains(':') {
            let _ = url.set_port(Some(11434));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(misconfigured(
                "the base URL holds credentials: pass them with `.header(\"authorization\", ...)`",
            ));
        }
        Ok(url)
    }

    fn key(&self, vendor: &Vendor, base: &Url) -> Result<Option<String>> {
        // One vendor's protocol may be spoken to another vendor, who must not get the first's key.
        let host = VENDORS.iter().find(|known| known.host() == base.host_str());
        let variables = host.unwrap_or(vendor).key_variables;
        let mut key = self.api_key.clone();
        let found = || variables.iter().find_map(|name| Some((name, variable(name)?)));
        if key.is_none()
            && let Some((name, found)) = found()
        {
            if base.scheme() == "http" && !is_this_machine(base.host_str()) {
                return Err(misconfigured(format!(
                    "{name} would go to {} unencrypted: use https, unset it, or choose the key \
                     with `.api_key(...)`",
                    base.origin().ascii_serialization()
                )));
            }
            key = Some(found);
        }
        let has_other = self.headers.iter().any(|(name, _)| is_secret(name));
        if key.is_none() && host.is_some() && !has_other {
            let place = if cfg!(target_family = "wasm") {
                "its API key".into()
            } else {
                variables.join(" or ")
            };
            let why = format!("`{}` needs a key: set {place}", self.spec);
            return Err(misconfigured(why));
        }
        Ok(key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()))
    }

    fn headers(
        &self,
        vendor: &Vendor,
        base: &Url,
        adapter: &dyn Adapter,
    ) -> Result<(HeaderMap, Secrets)> {
        let scheme = if vendor.key_header == AUTHORIZATION { "Bearer " } else { "" };
        let key = self.key(vendor, base)?.map(|key| format!("{scheme}{key}"));
        let mut all = adapter.headers();
        all.push(("content-type", "application/json"));
        all.extend(backend::own_header(vendor.prefix));
        let all = all.into_iter().chain(key.as_deref().map(|key| (vendor.key_header, key)));

        let (mut headers, mut secrets) = (HeaderMap::new(), Secrets::default());
        for (name, text) in all.chain(self.headers.iter().map(|(name, value)| (&**name, &**value)))
        {
            let invalid =
                || misconfigured(format!("the header {name:?} has a character that HTTP forbids"));
            let name = HeaderName::try_from(name).map_err(|_| invalid())?;
            let text = match headers.get(&name).and_then(|ours| ours.to_str().ok()) {
                // The user's betas come beside the ones that the requests rely on.
                Some(ours) if name == "anthropic-beta" => format!("{ours},{text}"),
                _ => text.to_owned(),
            };
            let mut value = HeaderValue::try_from(&text).map_err(|_| invalid())?;
            if is_secret(name.as_str()) {
                value.set_sensitive(true);
                secrets.add(text.rsplit(' ').next().unwrap_or_default());
            }
            headers.insert(name, value);
        }
        Ok((headers, secrets))
    }
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "password", "cookie"].iter().any(|word| name.contains(word))
}

/// The adapter's path under the base URL, whose query stays.
fn endpoint(mut url: Url, adapter: &dyn Adapter) -> Url {
    let path = adapter.path(url.path().trim_end_matches('/'));
    let (path, query) = path.split_once('?').unwrap_or((&path, ""));
    let query = format!("{}&{query}", url.query().unwrap_or_default());
    url.set_path(path);
    url.set_query(Some(query.trim_matches('&')).filter(|query| !query.is_empty()));
    url
}
