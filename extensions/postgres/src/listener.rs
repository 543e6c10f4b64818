//! Hearing of what other processes change. The channel has the schema's name.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::RunId;
use amphi_store::Watchers;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;

use crate::address::Address;
use crate::leases::Leases;
use crate::statements::expand;

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const CONNECT_WITHIN: Duration = Duration::from_secs(60);

/// Behind a pooler `LISTEN` can succeed and hear nothing, so this never stops.
pub async fn poll(watchers: Watchers, period: Duration) {
    loop {
        sleep(period).await;
        watchers.changed(None);
    }
}

pub async fn listen(address: Address, schema: String, watchers: Watchers, leases: Arc<Leases>) {
    let changed = |run| {
        watchers.changed(run);
        leases.ask_news(run);
    };
    loop {
        listen_until_cut_off(address.clone(), &expand("LISTEN {schema}", &schema), &changed).await;
        sleep(RECONNECT_AFTER).await;
    }
}

async fn listen_until_cut_off(address: Address, sql: &str, changed: &impl Fn(Option<RunId>)) {
    let connecting = timeout(CONNECT_WITHIN, address.config.connect(address.tls));
    let Ok(Ok((client, mut connection))) = connecting.await else { return };
    let subscribe = async {
        client.batch_execute(sql).await?;
        // For all that happened while nobody listened.
        changed(None);
        Ok(())
    };
    let receive = async {
        while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
            if let AsyncMessage::Notification(notice) = message? {
                changed(notice.payload().parse().ok());
            }
        }
        Ok::<_, tokio_postgres::Error>(())
    };
    let _ = tokio::try_join!(subscribe, receive);
}
