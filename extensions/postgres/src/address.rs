//! Reading a URL as libpq does. tokio-postgres leaves the checking of certificates to its caller.

use std::collections::HashMap;
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use crate::database::describe;

/// The parameters that tokio-postgres does not know, and the variables that stand in for them.
const TLS_PARAMETERS: [(&str, &str); 4] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

#[cfg(feature = "rustls")]
type Tls = tokio_postgres_rustls::MakeRustlsConnect;
#[cfg(not(feature = "rustls"))]
type Tls = tokio_postgres::NoTls;

/// All that it takes to open a connection.
#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: Tls,
}

pub fn misconfigured(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}

impl Address {
    /// `roots` are PEM certificates, which stand in for `sslrootcert`.
    pub fn parse(url: &str, roots: Option<&[u8]>) -> Result<Self> {
        let (url, given) = split(url)?;
        let mut config: Config = url.parse().map_err(|why| misconfigured(describe(&why)))?;
        let [mode, root_file, certificate, key] = TLS_PARAMETERS.map(|(name, variable)| {
            given.get(name).cloned().or_else(|| std::env::var(variable).ok())
        });
        let is_trust_given = roots.is_some() || root_file.as_deref() == Some("system");
        let mode = mode.as_deref().unwrap_or(if is_trust_given { "verify-full" } else { "prefer" });
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(misconfigured(format!("`sslmode` must be {modes}")));
            }
        });
        set_defaults(&mut config, &url);

        #[cfg(feature = "rustls")]
        let tls = crate::tls::connector(mode, roots, root_file, certificate, key)?;
        #[cfg(not(feature = "rustls"))]
        let tls = match (config.get_ssl_mode(), roots, root_file.or(certificate).or(key)) {
            (SslMode::Disable, ..) | (SslMode::Prefer, None, None) => tokio_postgres::NoTls,
            _ => return Err(misconfigured("TLS to Postgres needs the `rustls` feature")),
        };
        Ok(Self { config, tls })
    }
}

/// Takes the TLS parameters out of a URL.
fn split(url: &str) -> Result<(String, HashMap<String, String>)> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(misconfigured("the URL must begin with `postgres://` or `postgresql://`"));
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    // A part of the password would be read as something else, which an error might then show.
    if base.matches('@').count() > 1 || query.contains('@') {
        return Err(misconfigured("in the URL's values, write `@` as `%40` and `?` as `%3F`"));
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (mut rest, mut tls) = (Vec::new(), HashMap::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').map(|(name, value)| (decode(name), decode(value))) {
            Some((name, value)) if TLS_PARAMETERS.iter().any(|(known, _)| *known == name) => {
                tls.insert(name, value);
            }
            _ => rest.push(pair),
        }
    }
    Ok((format!("{base}?{}", rest.join("&")), tls))
}

/// Without these, a server that vanishes would keep a statement waiting for hours.
fn set_defaults(config: &mut Config, url: &str) {
    let seconds = Duration::from_secs;
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(seconds(10));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(seconds(20));
    }
    if !url.contains("keepalives") {
        config.keepalives_idle(seconds(10)).keepalives_interval(seconds(3)).keepalives_retries(3);
    }
    if config.get_application_name().is_none() {
        config.application_name("amphi");
    }
}
