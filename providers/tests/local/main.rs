//! Local embedding models, against what sentence-transformers computes: see `reference.py`.

#[path = "../providers/datasets.rs"]
mod datasets;
mod hub;
#[allow(dead_code)]
#[path = "../providers/server.rs"]
mod server;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use amphi_core::embedding::TextKind::{Document, Query};
use amphi_core::{Embedder, ErrorKind};
use amphi_providers::{EmbedderBuilder, embedder};
use serde_json::{Value, json};
use tempfile::TempDir;

use datasets::{dataset, recall};

const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
const FILES: [&str; 8] = [
    "config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "model.safetensors",
];

fn tiny(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/local/models").join(kind)
}

fn from(folder: impl AsRef<Path>) -> EmbedderBuilder {
    embedder(format!("local:{}", folder.as_ref().display()))
}

/// A copy of the tiny BERT, where `edit` may change each file or leave it out.
fn edited(edit: impl Fn(&str, Vec<u8>) -> Option<Vec<u8>>) -> TempDir {
    let copy = TempDir::new().unwrap();
    fs::create_dir(copy.path().join("1_Pooling")).unwrap();
    for file in FILES {
        if let Some(bytes) = edit(file, fs::read(tiny("bert").join(file)).unwrap()) {
            fs::write(copy.path().join(file), bytes).unwrap();
        }
    }
    copy
}

async fn one(model: &Embedder, text: &str) -> Vec<f32> {
    model.embed(&[text], Document).await.unwrap().vectors.remove(0)
}

fn gap(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

async fn agrees_with_the_reference(model: EmbedderBuilder, name: &str) {
    let reference: Value = serde_json::from_str(include_str!("reference.json")).unwrap();
    let texts = reference["texts"].as_array().unwrap().iter().filter_map(Value::as_str);
    let (texts, model) = (Vec::from_iter(texts), model.truncate(true).build().unwrap());
    for (kind, field) in [(Document, "document"), (Query, "query")] {
        let expected = reference["vectors"][name][field].clone();
        let expected: Vec<Vec<f32>> = serde_json::from_value(expected).unwrap();
        let made = model.embed(&texts, kind).await.unwrap().vectors;
        for (at, text) in texts.iter().enumerate() {
            assert!(gap(&made[at], &expected[at]) < 2e-5, "{name} {text}: {:?}", &made[at][..8]);
        }
    }
}

#[tokio::test]
async fn each_kind_of_network_and_pooling_agrees_with_the_reference() {
    for kind in ["bert", "xlm-roberta", "mpnet", "distilbert"] {
        agrees_with_the_reference(from(tiny(kind)), kind).await;
    }
}

#[tokio::test]
#[ignore = "downloads MiniLM"]
async fn minilm_agrees_with_the_reference() {
    agrees_with_the_reference(from(MINILM), MINILM).await;
}

#[tokio::test]
#[ignore = "downloads MiniLM, and needs the MetaTool set in ../shared"]
async fn minilm_finds_the_tools_of_metatool() {
    let (tools, queries) = (dataset("metatool-tools.jsonl"), dataset("metatool-queries.jsonl"));
    let field = |row: &Value, name: &str| row[name].as_str().unwrap().to_owned();
    let about = |tool| format!("{}: {}", field(tool, "name"), field(tool, "description"));
    let texts = tools.iter().map(about).chain(queries.iter().map(|row| field(row, "query")));
    let (texts, model) = (Vec::from_iter(texts), from(MINILM).build().unwrap());
    one(&model, "Load.").await;
    let start = Instant::now();
    let made = model.embed(&Vec::from_iter(texts.iter().map(|it| &**it)), Document).await.unwrap();
    println!("{} texts of {} tokens in {:.1?}", texts.len(), made.usage.input, start.elapsed());

    let (known, asked) = made.vectors.split_at(tools.len());
    let is_found = |(query, vector): &(&Value, &Vec<f32>)| {
        let score = |tool: &Vec<f32>| tool.iter().zip(*vector).map(|(a, b)| a * b).sum::<f32>();
        let right = score(&known[tools.iter().position(|it| it["name"] == query["tool"]).unwrap()]);
        known.iter().filter(|tool| score(tool) > right).count() < 5
    };
    let recall = queries.iter().zip(asked).filter(is_found).count() as f64 / queries.len() as f64;
    println!("recall at 5: {recall}");
    assert!(recall >= 0.745, "{recall}");
}

#[tokio::test]
#[ignore = "downloads MiniLM, and needs the MetaTool set in ../shared"]
async fn tool_search_with_minilm_finds_more_of_metatool() {
    let halves = recall(|tools| tools.deferred_with(from(MINILM).build().unwrap())).await;
    assert!(halves.iter().all(|half| *half >= 0.76));
}

#[tokio::test]
async fn a_vector_does_not_depend_on_the_other_texts() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = |_| {
        let words = (0..random.usize(1..90)).map(|_| random.u16(..).to_string());
        words.collect::<Vec<_>>().join(" ")
    };
    let texts: Vec<_> = (0..60).map(&mut text).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let model = from(tiny("mpnet")).build().unwrap();
    let together = model.embed(&texts, Document).await.unwrap().vectors;
    for (text, vector) in texts.iter().zip(together) {
        assert!(gap(&one(&model, text).await, &vector) < 1e-5, "{text}");
    }
}

#[tokio::test]
async fn the_end_of_a_long_text_counts_unless_it_is_cut() {
    let [first, last, other] = ["a ", "b ", "c "].map(|word| word.repeat(148));
    let model = from(tiny("xlm-roberta")).build().unwrap();
    let made = model.embed(&[&(first.clone() + &last)], Document).await.unwrap();
    let halves = one(&model, &first).await.into_iter().zip(one(&model, &last).await);
    assert!(gap(&made.vectors[0], &Vec::from_iter(halves.map(|(a, b)| (a + b) / 2.0))) < 1e-5);
    assert_eq!((made.usage.input, made.usage.cost()), (300, None));

    let cut = from(tiny("xlm-roberta")).truncate(true).build().unwrap();
    assert_eq!(one(&cut, &(first.clone() + &last)).await, one(&cut, &(first + &other)).await);
}

#[tokio::test]
async fn dimensions_and_prefixes_change_the_vectors_and_the_name() {
    let plain = from(tiny("bert")).build().unwrap();
    let whole = one(&plain, "cat").await;
    let short = from(tiny("bert")).dimensions(2).build().unwrap();
    let length = whole[0].hypot(whole[1]);
    assert_eq!(one(&short, "cat").await.len(), 2);
    assert!(gap(&one(&short, "cat").await, &[whole[0] / length, whole[1] / length]) < 1e-5);
    let bare = from(tiny("bert")).prefixes("", "").build().unwrap();
    assert_eq!(one(&bare, "passage: cat").await, whole);
    assert!(short.name() != plain.name() && bare.name() != plain.name());

    let wide = from(tiny("bert")).dimensions(9).build().unwrap();
    let error = wide.embed(&["cat"], Query).await.unwrap_err();
    assert!(error.message().ends_with("it has 8 dimensions, and not 9"), "{error}");
}

#[tokio::test]
async fn a_folder_is_known_by_what_it_holds() {
    let original = from(tiny("bert")).build().unwrap();
    let saved = edited(|file, bytes| match file.ends_with(".json") {
        true => Some([b"\xef\xbb\xbf", bytes.trim_ascii(), b"\r\n"].concat()),
        false => Some(bytes),
    });
    let moved = from(&saved).build().unwrap();
    assert_eq!(moved.name(), original.name());
    assert_eq!(one(&moved, "cat").await, one(&original, "cat").await);
    // Indexes store it.
    assert_eq!(original.name(), "local:folder-cbe368301788e537");

    let tuned = edited(|file, mut bytes| {
        if file == "model.safetensors" {
            bytes[9000] ^= 1;
        }
        Some(bytes)
    });
    assert_ne!(from(&tuned).build().unwrap().name(), original.name());
}

#[tokio::test]
async fn a_model_that_cannot_run_says_why() {
    let dense = json!([{"type": "sentence_transformers.models.Dense"}]);
    for (broken, patch, why) in [
        ("config.json", json!({"model_type": "llama"}), "it is a `llama`"),
        ("config.json", json!({"num_attention_heads": 0}), "`num_attention_heads` is no size"),
        ("config.json", json!({"num_attention_heads": 3}), "heads do not divide"),
        ("config.json", json!({"num_hidden_layers": u64::MAX}), "encoder.layer.2"),
        ("config.json", json!({"hidden_size": 16}), "shape mismatch"),
        ("config.json", json!({"position_embedding_type": "alibi"}), "no `alibi` positions"),
        ("config.json", json!({"architectures": ["BertForSequenceClassification"]}), "reranker"),
        ("modules.json", dense, "no `Dense` module"),
        ("1_Pooling/config.json", json!({"pooling_mode_cls_token": true}), "it pools by"),
        ("sentence_bert_config.json", json!({"max_seq_length": 2}), "no room for a text"),
        ("tokenizer.json", json!({"post_processor": null}), "no token before a text"),
        ("tokenizer.json", json!(7), "its tokenizer.json cannot be used"),
        ("model.safetensors", json!("a pointer"), "its model.safetensors cannot be used"),
        ("model.safetensors", json!(null), "it has no model.safetensors"),
        ("1_Pooling/config.json", json!(null), "it has no 1_Pooling/config.json"),
    ] {
        let folder = edited(|file, bytes| {
            if file != broken {
                return Some(bytes);
            }
            let mut value = serde_json::from_slice(&bytes).unwrap_or_default();
            json_patch::merge(&mut value, &patch);
            (!patch.is_null()).then(|| value.to_string().into())
        });
        let embedding = async { from(&folder).build()?.embed(&["cat"], Query).await };
        let error = embedding.await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains(why), "{error}");
    }
    for name in ["", "./absent", "../a/b", "a/b/c", "a/..", "a/b@../c", "a/b?c", "MiniLM"] {
        let error = from(name).build().unwrap_err();
        assert!(error.message().contains("is neither a folder nor a name"), "{error}");
    }
}
