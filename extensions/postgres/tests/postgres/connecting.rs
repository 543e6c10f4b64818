//! URLs, settings and passwords.

use std::net::TcpListener;

use crate::common::*;

#[tokio::test]
async fn a_mistake_is_refused_without_showing_the_password() {
    // Nothing answers here, so a mistake that got through would fail in another way.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap();
    let url = |query| format!("postgres://app:s3cret@{host}/app?{query}");
    for (builder, url, why) in [
        (Store::builder(), "password=s3cret".into(), "must begin with"),
        (Store::builder(), format!("postgres://app:a@s3cret@{host}"), "%40"),
        (Store::builder(), format!("postgres://app:a?s3cret=b@{host}"), "%3F"),
        (Store::builder(), url("sslmode=verify"), "`sslmode` must be"),
        (Store::builder(), url("ssl=true"), "unknown option `ssl`"),
        (Store::builder(), url("sslmode=verify-ca"), ""),
        (Store::builder(), url("sslmode=require&sslrootcert=system"), ""),
        (Store::builder(), url("sslmode=require&sslrootcert=no-such-file"), "TLS"),
        (Store::builder().tls_roots("no PEM"), url(""), "TLS"),
        (Store::builder().schema("x".repeat(64)), url(""), "63 bytes"),
        (Store::builder().lease(Duration::ZERO), url(""), "lease"),
        (Store::builder().pool_size(0), url(""), "one connection"),
    ] {
        let error = builder.connect(&url).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.message().contains(why),
            "{url}: {error}"
        );
        assert!(!format!("{error} {error:?}").contains("s3cret"));
    }
    let error = Store::connect(url("connect_timeout=1")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Journal && !format!("{error:?}").contains("s3cret"));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_password_is_used_and_never_shown() {
    let server = Server::create();
    let rules = "host all postgres 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(server.path("data/pg_hba.conf"), rules).unwrap();
    server.control("start");
    server.execute("CREATE ROLE app SUPERUSER LOGIN PASSWORD 's3cret@?'").await;
    let connect =
        |password| Store::connect(server.url().replace("postgres@", &format!("app:{password}@")));

    let store = connect("s3cret%40%3F").await.unwrap();
    let error = connect("s3cret").await.unwrap_err();
    assert!(error.message().contains("password authentication failed"), "{error}");
    assert!(!format!("{store:?} {error} {error:?}").contains("s3cret"));
}
