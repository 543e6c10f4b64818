//! What every store must do.

use amphi_core::RunId;
use amphi_postgres::Store;
use amphi_store::conformance;

use crate::server::Server;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn it_conforms() {
    let server = Server::start();
    conformance::check(async || {
        let builder = Store::builder().schema(RunId::random().to_string());
        tokio::try_join!(builder.clone().connect(server.url()), builder.connect(server.url()))
            .unwrap()
    })
    .await;
}
