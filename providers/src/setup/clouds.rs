//! Where the three clouds serve a model, and whose credentials it gets there.

use std::sync::Arc;

use amphi_core::Result;
use url::Url;

use super::builder::variable;
use crate::error::misconfigured;
use crate::transport::DynAuth;

/// The first of these variables that is set. It goes into a URL, so it must be a plain name.
fn named(variables: &[&str]) -> Result<Option<String>> {
    let Some((name, value)) = variables.iter().find_map(|name| Some((name, variable(name)?)))
    else {
        return Ok(None);
    };
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if is_plain {
        Ok(Some(value))
    } else {
        Err(misconfigured(format!("{name} is not a plain name")))
    }
}

fn aws_region() -> Result<Option<String>> {
    named(&["AWS_REGION", "AWS_DEFAULT_REGION"])
}

/// The project and the location.
pub(super) fn google_place(is_claude: bool) -> Result<Option<(String, String)>> {
    let own = usize::from(!is_claude);
    let project = named(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"][own..])?;
    let location = named(&["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"][own..])?;
    Ok(project.map(|project| (project, location.unwrap_or("global".into()))))
}

/// A cloud's URL, where none is given.
pub(super) fn default_url(prefix: &str, is_claude: bool) -> Result<Option<String>> {
    let unset = |what| misconfigured(format!("`{prefix}:` needs {what}, or a base URL"));
    Ok(Some(match prefix {
        "azure" => return Err(unset("AZURE_OPENAI_ENDPOINT")),
        "bedrock" => {
            let region = aws_region()?.ok_or_else(|| unset("AWS_REGION"))?;
            format!("https://bedrock-runtime.{region}.amazonaws.com")
        }
        "vertex" => match google_place(is_claude)?.as_ref().map(|(_, location)| &**location) {
            None if is_claude || variable("GOOGLE_API_KEY").is_none() => {
                return Err(unset("GOOGLE_CLOUD_PROJECT"));
            }
            None | Some("global") => "https://aiplatform.googleapis.com".into(),
            Some(area @ ("us" | "eu")) => format!("https://aiplatform.{area}.rep.googleapis.com"),
            Some(region) => format!("https://{region}-aiplatform.googleapis.com"),
        },
        _ => return Ok(None),
    }))
}

/// Azure's older form of URL, which speaks Chat Completions.
pub(super) fn is_deployment(url: &Url) -> bool {
    url.path().contains("/deployments/")
}

/// Adds to a cloud's URL whatever it lacks of the path that its protocol goes on from.
pub(super) fn complete(prefix: &str, is_claude: bool, url: &mut Url) -> Result<()> {
    let mut path = url.path().trim_end_matches('/').to_owned();
    match prefix {
        "azure" if is_deployment(url) => {
            if let Some(version) = variable("OPENAI_API_VERSION").filter(|_| url.query().is_none())
            {
                url.query_pairs_mut().append_pair("api-version", &version);
            }
        }
        "azure" if !path.ends_with("/v1") => {
            path = format!("{}/openai/v1", path.trim_end_matches("/openai"))
        }
        "vertex" if !path.contains("/publishers/") => {
            if !path.split('/').any(|segment| segment.starts_with("v1")) {
                path += if is_claude { "/v1" } else { "/v1beta1" };
            }
            if let Some((project, location)) =
                google_place(is_claude)?.filter(|_| !path.contains("/projects/"))
            {
                path += &format!("/projects/{project}/locations/{location}");
            }
            path += if is_claude { "/publishers/anthropic" } else { "/publishers/google" };
        }
        _ => return Ok(()),
    }
    url.set_path(&path);
    Ok(())
}

#[cfg(not(all(
    any(feature = "azure", feature = "bedrock", feature = "vertex"),
    not(target_family = "wasm")
)))]
pub(super) fn credentials(_prefix: &str, _: &Url) -> Result<Option<Arc<dyn DynAuth>>> {
    Ok(None)
}

/// The cloud's own credentials, for a model without a key. No chain is asked for a server on this
/// machine, which is a mock: a test must never reach a metadata service, or get a real token.
#[cfg(all(
    any(feature = "azure", feature = "bedrock", feature = "vertex"),
    not(target_family = "wasm")
))]
pub(super) fn credentials(prefix: &str, url: &Url) -> Result<Option<Arc<dyn DynAuth>>> {
    use crate::cloud;
    let is_local = amphi_core::text::is_this_machine(url.host_str());
    if matches!(prefix, "azure" | "bedrock" | "vertex") && url.scheme() == "http" && !is_local {
        let why = "the cloud's credentials would go unencrypted: use https, or `.api_key(...)`";
        return Err(misconfigured(why));
    }
    Ok(match prefix {
        #[cfg(feature = "bedrock")]
        "bedrock" => {
            let mut labels = url.host_str().unwrap_or_default().split('.');
            let in_host =
                labels.find(|label| label.starts_with("bedrock-runtime")).and(labels.next());
            let region =
                in_host.map(Into::into).or(aws_region()?).or(is_local.then(|| "us-east-1".into()));
            let region = region
                .ok_or_else(|| misconfigured("signing for this base URL needs AWS_REGION"))?;
            let keys = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
            let token = variable("AWS_SESSION_TOKEN");
            match keys {
                Some((id, secret)) => Some(Arc::new(cloud::Aws::fixed(
                    "bedrock",
                    &region,
                    &id,
                    &secret,
                    token.as_deref(),
                ))),
                None if is_local => None,
                None => Some(Arc::new(cloud::Aws::default_chain("bedrock", &region)?)),
            }
        }
        #[cfg(feature = "vertex")]
        "vertex" if !is_local => Some(Arc::new(cloud::Google::default_chain()?)),
        #[cfg(feature = "azure")]
        "azure" if !is_local => Some(Arc::new(cloud::Entra::default_chain()?)),
        _ => None,
    })
}
