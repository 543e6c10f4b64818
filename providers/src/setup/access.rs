//! Where requests go, and with which key: from the settings, or else from the variables that the
//! vendor's own SDK reads.

use amphi_core::Result;
use amphi_core::text::is_this_machine;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::builder::{ModelBuilder, Traffic, variable};
use super::clouds;
use super::vendors::{VENDORS, Vendor};
use crate::error::misconfigured;
use crate::transport::{Secrets, backend};

type Header = (String, String);

impl ModelBuilder {
    /// The vendor's variable for the URL, and its value, if the URL comes from there.
    fn url_from_env(&self, vendor: &Vendor) -> Option<(&'static str, String)> {
        // A replay sends nothing, and must not depend on the machine.
        let is_sent = matches!(self.traffic, Traffic::Live | Traffic::Record(_));
        let name = vendor.url_variable.filter(|_| is_sent && self.base_url.is_none())?;
        Some((name, variable(name)?))
    }

    pub(super) fn base(&self, vendor: &Vendor, is_claude: bool) -> Result<Url> {
        let from_env = self.url_from_env(vendor);
        let source = from_env.as_ref().map_or("the base URL", |(name, _)| name);
        let given = self.base_url.as_ref().or(from_env.as_ref().map(|(_, url)| url));
        let in_cloud = match (given, &self.traffic) {
            (None, _) if self.options.format.is_some() => {
                return Err(misconfigured("a wire format of your own needs a base URL"));
            }
            (None, Traffic::Live | Traffic::Record(_)) => {
                clouds::default_url(vendor.prefix, is_claude)?
            }
            _ => None,
        };
        let text = given.or(in_cloud.as_ref()).map_or(vendor.base_url, |url| url.trim());
        // Ollama's own clients take a bare host.
        let is_bare = vendor.prefix == "ollama" && !text.contains("://");
        let url = if is_bare { Url::parse(&format!("http://{text}")) } else { Url::parse(text) };
        let invalid =
            || misconfigured(format!("{source} is not valid: write it like {}", vendor.base_url));
        let mut url =
            url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
        if is_bare && !text.trim_start_matches("[::").contains(':') {
            let _ = url.set_port(Some(11434));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(misconfigured(format!(
                "{source} holds credentials: pass them with `.header(\"authorization\", ...)`"
            )));
        }
        clouds::complete(vendor.prefix, is_claude, &mut url)?;
        Ok(url)
    }

    /// The key, and the headers that the environment asks for.
    fn credentials(&self, vendor: &Vendor, base: &Url) -> Result<Vec<Header>> {
        // One vendor's protocol may be spoken to another vendor, who must not get the first's key,
        // unless the first's own variables pair the two.
        let is_known = |known: &&Vendor| !known.is_preset || known.prefix == vendor.prefix;
        let host = VENDORS.iter().filter(is_known).find(|known| known.host() == base.host_str());
        let is_paired = self.url_from_env(vendor).is_some();
        let owner = host.filter(|_| !is_paired).unwrap_or(vendor);
        let found = |name: &'static str| Some((name, variable(name)?));
        let key_in = |owner: &Vendor| owner.key_variables.iter().copied().find_map(found);

        let mut from_env: Vec<(&str, Header)> = Vec::new();
        for (name, header) in owner.header_variables {
            from_env.extend(variable(name).map(|value| (*name, (header.to_string(), value))));
        }
        // They may hold a gateway's key, which a server that the code has chosen must not get.
        let is_set_in_code = self.base_url.is_some() && self.api_key.is_some();
        if let Some((name, lines)) =
            owner.headers_variable.filter(|_| !is_set_in_code).and_then(found)
        {
            let pairs = lines.lines().filter_map(|line| line.split_once(':'));
            from_env
                .extend(pairs.map(|(key, value)| (name, (key.trim().into(), value.trim().into()))));
        }
        let in_header = |header: &str, key: &str| {
            let scheme = if header == AUTHORIZATION { "Bearer " } else { "" };
            (header.to_owned(), format!("{scheme}{key}"))
        };
        // A Google key is also set for the Gemini API, so a project in the environment goes first.
        let has_project = vendor.prefix == "vertex"
            && self.base_url.is_none()
            && base.path().contains("/projects/");
        if self.api_key.is_none() && self.auth.is_none() && !has_project {
            let key = |(name, key): (_, String)| (name, in_header(vendor.key_header, &key));
            let token = || owner.token_variable.and_then(found);
            let token = || token().map(|(name, token)| (name, in_header("authorization", &token)));
            let first = || token().filter(|_| vendor.prefix == "azure");
            let chosen = first()
                .or_else(|| key_in(owner).map(key))
                .or_else(token)
                .or_else(|| key_in(host?).map(key));
            from_env.splice(..0, chosen);
        }

        let secret = from_env.iter().find(|(_, (header, _))| is_secret(header));
        if let Some((name, _)) = secret
            && base.scheme() == "http"
            && !is_this_machine(base.host_str())
        {
            return Err(misconfigured(format!(
                "{name} would go to {} unencrypted: use https, unset it, or choose the key with \
                 `.api_key(...)`",
                base.origin().ascii_serialization()
            )));
        }
        let has_other = self.auth.is_some() || self.headers.iter().any(|(name, _)| is_secret(name));
        if self.api_key.is_none() && secret.is_none() && host.is_some() && !has_other {
            let place = if cfg!(target_family = "wasm") {
                "its API key".into()
            } else {
                owner.key_variables.join(" or ")
            };
            return Err(misconfigured(format!("`{}` needs a key: set {place}", self.spec)));
        }
        let given = self.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let given = given.map(|key| in_header(vendor.key_header, key));
        Ok(from_env.into_iter().map(|(_, header)| header).chain(given).collect())
    }

    pub(super) fn headers(
        &self,
        vendor: &Vendor,
        base: &Url,
        mut own: Vec<(&'static str, &'static str)>,
    ) -> Result<(HeaderMap, Secrets)> {
        let credentials = self.credentials(vendor, base)?;
        own.push(("content-type", "application/json"));
        own.extend(backend::own_header(vendor.prefix));
        let others =
            credentials.iter().chain(&self.headers).map(|(name, value)| (&**name, &**value));

        let (mut headers, mut secrets) = (HeaderMap::new(), Secrets::default());
        for (name, text) in own.into_iter().chain(others) {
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

pub(super) fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "password", "cookie"].iter().any(|word| name.contains(word))
}
