//! Turning the application's image ids into images, for one request.

use std::sync::Arc;

use amphi_core::platform::{BoxFuture, MaybeSend, MaybeSync};
use amphi_core::{Image, Part, Request, Result};

pub(crate) trait Resolve: MaybeSend + MaybeSync {
    fn resolve(&self, id: String) -> BoxFuture<'_, Result<Image>>;
}

impl<R, F> Resolve for R
where
    R: Fn(String) -> F + MaybeSend + MaybeSync,
    F: Future<Output = Result<Image>> + MaybeSend + 'static,
{
    fn resolve(&self, id: String) -> BoxFuture<'_, Result<Image>> {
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
                if let Part::Image(Image::Asset(id)) = part {
                    let image = assets.resolve(id.clone()).await;
                    *part = image
                        .map_err(|why| why.with_context(format_args!("the asset {id:?}")))?
                        .into();
                }
            }
        }
        *message = message.with_parts(parts);
    }
    Ok(request)
}

fn has_asset(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::ToolResult(result) => has_asset(&result.content),
        other => matches!(other, Part::Image(Image::Asset(_))),
    })
}
