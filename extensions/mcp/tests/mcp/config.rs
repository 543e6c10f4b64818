//! The `mcpServers` file, as people save it.

use amphi_core::{ErrorKind, Result, tools};
use amphi_mcp::{Http, Server, Servers};
use serde_json::{Value, json};

use crate::{add, call, says};

fn load(bytes: impl AsRef<[u8]>) -> Result<Servers> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Servers::load(&file)
}

#[tokio::test]
async fn each_way_to_write_a_remote_server_gives_the_same_tools() {
    // Cargo sets this variable for a test.
    let listening =
        Server::new(tools![add]).http(Http::default().token("amphi-mcp")).await.unwrap();
    let (url, key) = (listening.url(), json!({"Authorization": "Bearer ${CARGO_PKG_NAME}"}));
    let entry = json!({"type": "http", "url": url, "headers": key});
    let clean =
        format!("{:#}", json!({"mcpServers": {"sums": entry, "old": {"disabled": "TRUE"}}}));
    let with = |entry: Value| json!({"mcpServers": {"sums": entry}}).to_string().into_bytes();
    let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [
        clean.clone().into_bytes(),
        format!("\u{feff}\r\n{}\r\n\r\n", clean.replace('\n', "\r\n")).into_bytes(),
        wide,
        format!("// Mine\n{{\"mcpServers\": {{/* one */ \"_note\": \"\", \"sums\": {entry},}},}}")
            .into_bytes(),
        json!({"inputs": [], "servers": {"sums": entry}}).to_string().into_bytes(),
        json!({"editor.tabSize": 2, "mcp": {"servers": {"sums": entry}}}).to_string().into_bytes(),
        json!({"MCP_Servers": {"sums": entry}}).to_string().into_bytes(),
        json!({"sums": entry}).to_string().into_bytes(),
        with(
            json!({"Type": "Streamable-HTTP", "URL": format!(" {url} "), "Headers": key, "autoApprove": []}),
        ),
        with(
            json!({"serverUrl": url, "command": "", "headers": key, "disabledTools": ["long_gone"]}),
        ),
        with(
            json!({"httpUrl": url, "headers": {"authorization": "Bearer ${env:NOT_SET_HERE:-amphi-mcp}"}}),
        ),
    ] {
        let servers = load(&file).unwrap();
        assert_eq!(servers.names(), ["sums"], "{}", String::from_utf8_lossy(&file));
        let servers = servers.connect().await.unwrap();
        assert_eq!(
            call(&servers, "sums_add", json!({"left": 1, "right": 2})).await.unwrap().to_string(),
            "3"
        );
    }
    let guarded = load(clean).unwrap().map(|tool| tool.approval(true)).connect().await.unwrap();
    assert!(guarded.get("sums").unwrap().tools().iter().all(|tool| tool.policy().approval));
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_gets_its_words_its_variables_and_the_projects_folder() {
    let project = tempfile::tempdir().unwrap();
    let root = project.path().canonicalize().unwrap();
    std::fs::create_dir(root.join(".vscode")).unwrap();
    std::fs::write(root.join("say it"), "printf '%s|' \"$PWD\" \"$PORT\" \"$@\" >&2; exit 1")
        .unwrap();
    let home = std::env::home_dir().unwrap();
    let words =
        json!(["say it", 7, "~/a", "${workspaceFolder}", r"C:\b;$(c)", "${CARGO_PKG_NAME}"]);
    let line = r"'say it' 7 ~/a ${workspaceFolder} C:\b;$(c) ${CARGO_PKG_NAME}";
    for mut entry in [
        json!({"command": "sh", "args": words}),
        json!({"command": "sh", "args": line, "type": "stdio"}),
        json!({"command": format!("sh {line}"), "args": null}),
    ] {
        entry["env"] = json!({"PORT": 80, "UNUSED": null});
        let file = root.join(".vscode/mcp.json");
        std::fs::write(&file, json!({"servers": {"talker": entry}}).to_string()).unwrap();
        let error = Servers::load(file).unwrap().connect().await.unwrap_err();
        says(&error, "the MCP server `talker`");
        says(
            &error,
            &format!(
                r"{0}|80|7|{1}/a|{0}|C:\b;$(c)|$CARGO_PKG_NAME|",
                root.display(),
                home.display()
            ),
        );
    }
}

#[tokio::test]
async fn a_fault_is_named_and_leaves_the_other_servers_usable() {
    for (text, cause) in [
        (&b" \n"[..], "it is empty"),
        (b"[]", "not an object"),
        (b"{\"theme\": 1}", "no `mcpServers`"),
        (b"{\"mcpServers\": {\n\"a\": {", "line 2"),
        (br#"{"mcpServers": {"a": {"command": "C:\Program Files"}}}"#, "in a Windows path"),
        (br#"{"mcpServers": {"a": {}, "a": {}}}"#, "two servers named `a`"),
        (b"{\"caf\xe9\": 1}", "not UTF-8"),
        (&[b'['; 100_000], "not JSON"),
    ] {
        says(&load(text).unwrap_err(), cause);
    }
    says(&Servers::load("no-such.json").unwrap_err(), "`no-such.json`");

    let listening = Server::new(tools![add]).http(Http::default().without_token()).await.unwrap();
    for (entry, cause) in [
        (json!({}), "neither a `command` nor a `url`"),
        (json!({"command": "a", "url": "b"}), "has both"),
        (json!({"type": "sse", "url": "b"}), "the old SSE transport"),
        (json!({"command": "a", "args": [{}]}), "`args` is not a list"),
        (json!({"command": "a", "env": ["KEY=hunter2"]}), "`env` is not an object"),
        (json!({"command": "a", "disabled": "maybe"}), "neither true nor false"),
        (json!({"command": "${NOT_SET_HERE}"}), "`NOT_SET_HERE` is not set"),
        (json!({"command": "a", "cwd": "C:\temp"}), "in a Windows path"),
        (json!({"url": "${input:key}"}), "only an editor"),
        (json!({"command": "no-such-server"}), "`no-such-server` cannot start"),
    ] {
        let servers = load(
            json!({"mcpServers": {"bad": entry, "good": {"url": listening.url()}}}).to_string(),
        )
        .unwrap();
        let error = servers.clone().connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        says(&error, "the MCP server `bad`: ");
        says(&error, cause);
        let (working, failures) = servers.clone().connect_available().await;
        assert_eq!((working.tools().names(), failures.len()), (vec!["good_add"], 1));
        servers.clone().only(["good"]).connect().await.unwrap();
        says(&servers.only(["god"]).connect().await.unwrap_err(), "no MCP server `god`");
    }
}
