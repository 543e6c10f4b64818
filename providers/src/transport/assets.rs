//! Turning the application's ids into images and files, for one request.

use std::sync::Arc;

use amphi_core::message::FileSource;
use amphi_core::platform::{BoxFuture, MaybeSend, MaybeSync};
use amphi_core::{File, Image, Part, Request, Result};

use crate::error::misconfigured;

pub(crate) trait Resolve: MaybeSend + MaybeSync {
    fn resolve(&self, id: String) -> BoxFuture<'_, Result<Part>>;
}

impl<R, F> Resolve for R
where
    R: Fn(String) -> F + MaybeSend + MaybeSync,
    F: Future<Output = Result<Part>> + MaybeSend + 'static,
{
    fn resolve(&self, id: String) -> BoxFuture<'_, Result<Part>> {
        Box::pin(self(id))
    }
}

pub(crate) type Assets = Arc<dyn Resolve>;

/// The request to send in place of this one, if the model resolves assets.
pub(super) async fn resolve(
    request: &Request,
    assets: &Option<Assets>,
) -> Result<Option<Box<Request>>> {
    match assets {
        Some(assets) => Box::pin(resolved(request, assets)).await.map(Some),
        None => Ok(None),
    }
}

/// A copy of the request with every asset resolved. The history keeps the ids, because the URL
/// that one stands for may expire.
async fn resolved(request: &Request, assets: &Assets) -> Result<Box<Request>> {
    let mut request = Box::new(request.clone());
    for message in request.messages.iter_mut().filter(|message| has_asset(message.parts())) {
        let mut parts = message.parts().to_vec();
        for part in &mut parts {
            let content = match part {
                Part::ToolResult(result) => &mut result.content[..],
                other => std::slice::from_mut(other),
            };
            for part in content {
                let Some(id) = asset_id(part) else { continue };
                let resolving = async {
                    let found = assets.resolve(id.to_owned()).await?;
                    in_place_of(part, found)
                        .ok_or_else(|| misconfigured("it is no URL and no bytes"))
                };
                *part = resolving
                    .await
                    .map_err(|why| why.with_context(format_args!("the asset {id:?}")))?;
            }
        }
        *message = message.with_parts(parts);
    }
    Ok(request)
}

fn has_asset(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::ToolResult(result) => has_asset(&result.content),
        other => asset_id(other).is_some(),
    })
}

fn asset_id(part: &Part) -> Option<&str> {
    match part {
        Part::Image(Image::Asset(id)) | Part::File(File { source: FileSource::Asset(id), .. }) => {
            Some(id)
        }
        _ => None,
    }
}

/// An image stays an image and a file a file, with its name, whichever the function gave.
fn in_place_of(asset: &Part, found: Part) -> Option<Part> {
    let (media_type, source) = match found {
        Part::File(File { media_type, source, .. }) => (media_type, source),
        Part::Image(Image::Bytes { media_type, data }) => (media_type, FileSource::Bytes(data)),
        Part::Image(Image::Url(url)) => (String::new(), FileSource::Url(url)),
        _ => return None,
    };
    Some(match (asset, source) {
        (Part::File(file), source) => {
            let mut file = file.clone();
            file.source = source;
            file.into()
        }
        (_, FileSource::Bytes(data)) => Image::bytes(media_type, data).into(),
        (_, FileSource::Url(url)) => Image::url(url).into(),
        _ => return None,
    })
}
