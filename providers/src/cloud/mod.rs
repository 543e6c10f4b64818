//! The clouds' own credentials. The prefixes `bedrock`, `vertex` and `azure` use them when they
//! have no key; give one to [`ModelBuilder::auth`](crate::ModelBuilder::auth) to choose otherwise.

mod tokens;

use amphi_core::{Error, ErrorKind, Result};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, OsEnv, Signer, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;

use crate::error::misconfigured;
use crate::transport::{Auth, Outgoing};
use tokens::{Chain, TokenClient, failed};

/// One that can sign, and reach nothing.
fn offline() -> Context {
    Context::new().with_crypto(RustCryptoProvider)
}

/// One that reads variables and files, runs the cloud's command and asks its services.
fn online(token_endpoint: Option<&str>) -> Result<Context> {
    let context = offline().with_env(OsEnv).with_file_read(TokioFileRead);
    Ok(context
        .with_command_execute(TokioCommandExecute)
        .with_http_send(TokenClient::new(token_endpoint)?))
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
        let sources = reqsign_aws_v4::DefaultCredentialProvider::new();
        let chain = Chain::new(sources, "AWS_BEARER_TOKEN_BEDROCK");
        Ok(Self(Signer::new(online(None)?, chain, Self::signer(service, region))))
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
        let failed = |why| failed("AWS", why);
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
        let chain = Chain::new(reqsign_google::DefaultCredentialProvider::new(), "GOOGLE_API_KEY");
        Ok(Self(Signer::new(online(None)?, chain, Self::signer())))
    }

    /// With the content of one credentials file, such as a service account's, and no others.
    ///
    /// # Errors
    /// If it is no such file, or its `token_uri` is not https.
    pub fn from_json(credentials: &str) -> Result<Self> {
        let invalid = || misconfigured("this is not the content of a Google credentials file");
        let file: serde_json::Value = serde_json::from_str(credentials).unwrap_or_default();
        file["type"].as_str().ok_or_else(invalid)?;
        let (endpoint, mut signer) = (file["token_uri"].as_str(), Self::signer());
        let context = online(endpoint)?;
        if let Some(endpoint) = endpoint {
            signer = signer.with_token_uri(endpoint).map_err(|_| invalid())?;
        }
        let source = reqsign_google::StaticCredentialProvider::new(credentials);
        Ok(Self(Signer::new(context, source, signer)))
    }

    fn signer() -> reqsign_google::RequestSigner {
        reqsign_google::RequestSigner::new("aiplatform")
            .with_scope("https://www.googleapis.com/auth/cloud-platform")
    }
}

#[cfg(feature = "vertex")]
impl Auth for Google {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        sign(&self.0, request).await.map_err(|why| failed("Google", why))
    }
}

/// Gives each attempt a Microsoft Entra token.
#[cfg(feature = "azure")]
#[derive(Clone, Debug)]
pub struct Entra(Signer<reqsign_azure_storage::Credential>);

#[cfg(feature = "azure")]
impl Entra {
    const SCOPE: &str = "https://cognitiveservices.azure.com/.default";

    /// With the usual chain: the Azure CLI, a client's secret or certificate, or a workload's or
    /// a machine's identity.
    ///
    /// # Errors
    /// If no HTTP client can be set up.
    pub fn default_chain() -> Result<Self> {
        // The variables that this leaves out hold a storage account's keys.
        let chain = reqsign_azure_storage::DefaultCredentialProvider::builder().no_env();
        let sources = chain.with_scope(Self::SCOPE).map_err(|why| failed("Azure", why))?.build();
        let chain = Chain::new(sources, "AZURE_OPENAI_API_KEY");
        Ok(Self(Signer::new(online(None)?, chain, reqsign_azure_storage::RequestSigner::new())))
    }

    /// With this application's secret and no other source. `authority` is the URL of a sovereign
    /// cloud's, in place of `https://login.microsoftonline.com`.
    ///
    /// # Errors
    /// If `authority` is not https.
    pub fn client_secret(
        tenant_id: &str,
        client_id: &str,
        secret: &str,
        authority: Option<&str>,
    ) -> Result<Self> {
        let source = reqsign_azure_storage::ClientSecretCredentialProvider::new()
            .with_tenant_id(tenant_id)
            .with_client_id(client_id)
            .with_client_secret(secret)
            .with_scope(Self::SCOPE);
        let source = authority.into_iter().fold(source, |it, url| it.with_authority_host(url));
        let context = offline().with_http_send(TokenClient::new(authority)?);
        Ok(Self(Signer::new(context, source, reqsign_azure_storage::RequestSigner::new())))
    }
}

#[cfg(feature = "azure")]
impl Auth for Entra {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        match self.0.credential_for(None).await.map_err(|why| failed("Azure", why))? {
            reqsign_azure_storage::Credential::BearerToken { token, .. } => {
                request.set_header("authorization", &format!("Bearer {token}"))
            }
            _ => Err(Error::new(ErrorKind::Auth, "Azure gave a key, and no Entra token")),
        }
    }
}
