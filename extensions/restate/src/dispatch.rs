//! Services under names that are chosen at run time, which the SDK's macros cannot give.

use std::sync::Arc;

use amphi_core::{Error, ErrorKind, Result};
use restate_sdk::endpoint::{self, ContextInternal};
use restate_sdk::service::macro_support::{ServiceBoxFuture, service_definition};
use restate_sdk::service::{Discoverable, Service, ServiceDefinition};

use crate::session::Sessions;
use crate::workflow::Runs;

pub struct Named<S>(Arc<S>);

pub fn define<S>(name: &str, service: S) -> Result<ServiceDefinition>
where
    S: Discoverable + Send + Sync + 'static,
    Named<S>: Service<Future = ServiceBoxFuture>,
{
    let mut discovery = S::discover();
    discovery.name = name.try_into().map_err(|why| {
        Error::new(ErrorKind::Config, format!("`{name}` cannot name a Restate service: {why}"))
    })?;
    Ok(service_definition(Named(Arc::new(service)), discovery))
}

macro_rules! handlers {
    ($service:ty: $($handler:ident($($input:ident)?)),*) => {
        impl Service for Named<$service> {
            type Future = ServiceBoxFuture;

            fn handle(&self, cx: ContextInternal) -> ServiceBoxFuture {
                let service = self.0.clone();
                Box::pin(async move {
                    match cx.handler_name() {
                        $(stringify!($handler) => {
                            let (($($input)?), about) = cx.input().await;
                            let result = service.$handler((&cx, about).into(), $($input)?).await;
                            cx.handle_handler_result(result);
                        })*
                        other => return Err(endpoint::Error::unknown_handler(cx.service_name(), other)),
                    }
                    cx.end();
                    Ok(())
                })
            }
        }
    };
}

#[allow(unused_parens, reason = "they are the unit pattern of a handler without an input")]
const _: () = {
    handlers!(Runs: run(request), status(), resolve(answer), signal(sent), session());
    handlers!(Sessions: run(request), current(), history());
};
