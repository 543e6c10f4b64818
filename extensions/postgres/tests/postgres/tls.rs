//! Each `sslmode`, against a server whose certificate is for `localhost`.

use crate::common::*;

/// Makes `NAME.crt` and `NAME.key`.
fn certify(server: &Server, name: &str, issuer: Option<&str>) {
    let issued = issuer.map_or(String::new(), |issuer| {
        format!(
            "-CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=DNS:{name}"
        )
    });
    server.run(&format!(
        "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2 \
         -subj /CN={name} -keyout {name}.key -out {name}.crt {issued}"
    ));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_mode_checks_what_libpq_does() {
    let server = Server::create();
    for (name, issuer) in
        [("root", None), ("wrong", None), ("localhost", Some("root")), ("app", Some("root"))]
    {
        certify(&server, name, issuer);
    }
    server.configure("ssl = on\nssl_ca_file = '../root.crt'");
    server.configure("ssl_cert_file = '../localhost.crt'\nssl_key_file = '../localhost.key'");
    let rules = "hostssl all postgres 127.0.0.1/32 trust\nhostssl all app 127.0.0.1/32 cert\n";
    std::fs::write(server.path("data/pg_hba.conf"), rules).unwrap();
    server.control("start");
    let (port, folder) = (server.port, server.path(""));
    server.run(&format!("createuser -h 127.0.0.1 -p {port} -U postgres --superuser app"));
    let url = |who: &str, query: &str| {
        let query = query.replace("./", folder.to_str().unwrap());
        format!("postgres://{who}:{port}/postgres?hostaddr=127.0.0.1&{query}")
    };

    let (named, misnamed) = ("postgres@localhost", "postgres@127.0.0.1");
    for (who, query, refusal) in [
        (named, "sslmode=verify-full&sslrootcert=./root.crt", None),
        (named, "sslmode=verify-full&sslrootcert=./root.crt&sslnegotiation=direct", None),
        (named, "sslmode=verify-full&sslrootcert=./wrong.crt", Some("UnknownIssuer")),
        (named, "sslmode=verify-full", Some("invalid peer certificate")),
        (named, "sslrootcert=system", Some("invalid peer certificate")),
        (misnamed, "sslmode=verify-full&sslrootcert=./root.crt", Some("not valid for name")),
        (misnamed, "sslmode=verify-ca&sslrootcert=./root.crt", None),
        (misnamed, "sslmode=verify-ca&sslrootcert=./wrong.crt", Some("UnknownIssuer")),
        (misnamed, "sslmode=require", None),
        (misnamed, "sslmode=require&sslrootcert=./wrong.crt", Some("UnknownIssuer")),
        (misnamed, "", None),
        (named, "sslmode=disable", Some("no encryption")),
        ("app@localhost", "sslmode=require&sslcert=./app.crt&sslkey=./app.key", None),
        ("app@localhost", "sslmode=require", Some("client certificate")),
    ] {
        match (Store::connect(url(who, query)).await, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(why)) if error.message().contains(why) => {}
            (result, _) => panic!("{who} with {query}: {result:?}"),
        }
    }

    let trusting = |name| Store::builder().tls_roots(std::fs::read(server.path(name)).unwrap());
    assert!(trusting("root.crt").connect(url(named, "")).await.is_ok());
    assert!(trusting("root.crt").connect(url(misnamed, "")).await.is_err());
    assert!(trusting("wrong.crt").connect(url(named, "")).await.is_err());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_server_without_tls_is_refused() {
    let server = Server::start();
    for query in ["sslmode=require", "sslmode=verify-full", "sslrootcert=system"] {
        let error = Store::connect(format!("{}?{query}", server.url())).await.unwrap_err();
        assert!(error.message().contains("does not support TLS"), "{query}: {error}");
    }
}
