//! The clouds' own credentials. The prefixes `bedrock`, `vertex` and `azure` use them when they
//! have no key; give one to [`ModelBuilder::auth`](crate::ModelBuilder::auth) to choose otherwise.

use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, OsEnv, Signer, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;

use crate::transport::{Auth, Outgoing};

/// One that can sign, and reach nothing.
fn offline() -> Context {
    Context::new().with_crypto(RustCryptoProvider)
}

/// One for a default chain, which reads variables and files, runs the cloud's command and asks its services.
fn online() -> Result<Context> {
    // Outside a cloud, its metadata address may never answer.
    let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(2)).build();
    let client = client.map_err(|why| Error::other(why).with_kind(ErrorKind::Config))?;
    let context = offline().with_env(OsEnv).with_file_read(TokioFileRead);
    Ok(context
        .with_command_execute(TokioCommandExecute)
        .with_http_send(ReqwestHttpSend::new(client)))
}

fn refused(cloud: &str, key_variable: &str, why: reqsign_core::Error) -> Error {
    Error::new(
        ErrorKind::Auth,
        format!("{cloud} gave no credentials, and {key_variable} is not set: {why}"),
    )
}

/// The signer keeps its credentials until they are about to expire, and then gets new ones.
async fn sign<K: SigningCredential>(
    signer: &Signer<K>,
    request: &mut Outgoing<'_>,
) -> reqsign_core::Result<()> {
    let (mut parts, ()) = http::Request::post(request.url()).body(())?.into_parts();
    parts.headers = std::mem::take(&mut request.headers);
    signer.sign(&mut parts, None).await?;
    let is_secret =
        |name: &http::HeaderName| name == "authorization" || name.as_str().ends_with("-token");
    parts
        .headers
        .iter_mut()
        .filter(|(name, _)| is_secret(name))
        .for_each(|(_, value)| value.set_sensitive(true));
    request.headers = parts.headers;
    Ok(())
}

/// Signs each attempt with AWS Signature Version 4.
#[cfg(feature = "bedrock")]
#[derive(Clone, Debug)]
pub struct Aws(Signer<reqsign_aws_v4::Credential>);

#[cfg(feature = "bedrock")]
impl Aws {
    /// With the usual chain: variables, profiles, SSO, web identity, and a container's or an
    /// instance's role. `service` is `bedrock` or `bedrock-mantle`.
    ///
    /// # Errors
    /// If no HTTP client can be set up.
    pub fn default_chain(service: &str, region: &str) -> Result<Self> {
        let chain = reqsign_aws_v4::DefaultCredentialProvider::new();
        Ok(Self(Signer::new(online()?, chain, Self::signer(service, region))))
    }

    /// With these keys and no others.
    pub fn fixed(
        service: &str,
        region: &str,
        key_id: &str,
        secret: &str,
        session_token: Option<&str>,
    ) -> Self {
        let keys = reqsign_aws_v4::StaticCredentialProvider::new(key_id, secret);
        let keys =
            session_token.into_iter().fold(keys, |keys, token| keys.with_session_token(token));
        Self(Signer::new(offline(), keys, Self::signer(service, region)))
    }

    /// Every service but S3 escapes the path a second time.
    fn signer(service: &str, region: &str) -> reqsign_aws_v4::RequestSigner {
        use reqsign_aws_v4::{PercentEncodingMode, RequestSigner, UriPathNormalizationMode};
        RequestSigner::new(service, region)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
            .with_excluded_headers(["user-agent"])
    }
}

#[cfg(feature = "bedrock")]
impl Auth for Aws {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        let failed = |why| refused("AWS", "AWS_BEARER_TOKEN_BEDROCK", why);
        let digest =
            reqsign_core::crypto::CryptoProvider::sha256(&RustCryptoProvider, &request.body());
        let digest: String =
            digest.map_err(failed)?.iter().map(|byte| format!("{byte:02x}")).collect();
        request.set_header("x-amz-content-sha256", &digest)?;
        sign(&self.0, request).await.map_err(failed)
    }
}

/// Gives each attempt a Google access token.
#[cfg(feature = "vertex")]
#[derive(Clone, Debug)]
pub struct Google(Signer<reqsign_google::Credential>);

#[cfg(feature = "vertex")]
impl Google {
    /// With Application Default Credentials: `GOOGLE_APPLICATION_CREDENTIALS`, gcloud's file, or
    /// the machine's service account.
    ///
    /// # Errors
    /// If no HTTP client can be set up.
    pub fn default_chain() -> Result<Self> {
        Ok(Self(Signer::new(
            online()?,
            reqsign_google::DefaultCredentialProvider::new(),
            Self::signer(),
        )))
    }

    /// With the content of one credentials file, such as a service account's, and no others.
    ///
    /// # Errors
    /// If no HTTP client can be set up.
    pub fn from_json(credentials: &str) -> Result<Self> {
        let credentials = reqsign_google::StaticCredentialProvider::new(credentials);
        Ok(Self(Signer::new(online()?, credentials, Self::signer())))
    }

    fn signer() -> reqsign_google::RequestSigner {
        reqsign_google::RequestSigner::new("aiplatform")
            .with_scope("https://www.googleapis.com/auth/cloud-platform")
    }
}

#[cfg(feature = "vertex")]
impl Auth for Google {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        sign(&self.0, request).await.map_err(|why| refused("Google", "GOOGLE_API_KEY", why))
    }
}

/// Gives each attempt a Microsoft Entra token.
#[cfg(feature = "azure")]
#[derive(Clone, Debug)]
pub struct Entra(Signer<reqsign_azure_storage::Credential>);

#[cfg(feature = "azure")]
impl Entra {
    /// With the usual chain: the Azure CLI, a client's secret or certificate, or a workload's or
    /// a machine's identity.
    ///
    /// # Errors
    /// If no HTTP client can be set up.
    pub fn default_chain() -> Result<Self> {
        // The variables that this leaves out hold a storage account's keys.
        let chain = reqsign_azure_storage::DefaultCredentialProvider::builder().no_env();
        let chain = chain
            .with_scope("https://cognitiveservices.azure.com/.default")
            .map_err(Self::refused)?;
        Ok(Self(Signer::new(online()?, chain.build(), reqsign_azure_storage::RequestSigner::new())))
    }

    fn refused(why: reqsign_core::Error) -> Error {
        refused("Azure", "AZURE_OPENAI_API_KEY", why)
    }
}

#[cfg(feature = "azure")]
impl Auth for Entra {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        match self.0.credential_for(None).await.map_err(Self::refused)? {
            reqsign_azure_storage::Credential::BearerToken { token, .. } => {
                request.set_header("authorization", &format!("Bearer {token}"))
            }
            _ => Err(Error::new(ErrorKind::Auth, "Azure gave a key, and no Entra token")),
        }
    }
}
