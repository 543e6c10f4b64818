//! How each vendor is asked for vectors, and for how many at once.

use amphi_core::Result;
use amphi_core::embedding::TextKind;
use serde_json::{Value, json};

use super::options::{EmbedOptions, Prefixes};
use crate::encode::path_segment;
use crate::error::misconfigured;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    OpenAi,
    Compatible,
    Groq,
    Mistral,
    Ollama,
    /// Google's, where the kind of a text is either a field or a prefix.
    Gemini {
        has_task: bool,
    },
    VertexContent {
        has_task: bool,
    },
    VertexPredict {
        most_texts: usize,
    },
    Titan,
    Cohere,
    Nova,
}

impl Format {
    /// By the names alone, so that a replay makes the same batches wherever it runs.
    pub fn of(prefix: &str, model: &str) -> Result<Self> {
        let has_task = !model.contains("gemini-embedding-2") || model.contains("-preview");
        let is_openai =
            model.starts_with("text-embedding-3") || model.starts_with("text-embedding-ada");
        Ok(match prefix {
            "anthropic" | "cerebras" | "deepseek" => {
                return Err(misconfigured(format!(
                    "`{prefix}:` has no embeddings: use another provider for them, such as \
                     openai:text-embedding-3-small"
                )));
            }
            "openai" | "openai-chat" | "azure" if is_openai => Self::OpenAi,
            "groq" => Self::Groq,
            "mistral" => Self::Mistral,
            "ollama" => Self::Ollama,
            "gemini" => Self::Gemini { has_task },
            "vertex" if model.contains("gemini-embedding-001") => {
                Self::VertexPredict { most_texts: 1 }
            }
            "vertex" if model.contains("gemini") => Self::VertexContent { has_task },
            "vertex" => Self::VertexPredict { most_texts: 250 },
            "bedrock" if model.contains("amazon.titan-") && model.contains("embed") => Self::Titan,
            "bedrock" if model.contains("amazon.nova") && model.contains("embed") => Self::Nova,
            "bedrock" if model.contains("cohere.embed") => Self::Cohere,
            "bedrock" => {
                return Err(misconfigured(format!(
                    "`bedrock:{model}` is none of the embedding models of Titan, Cohere and Nova: if \
                     it stands for one, name that with `.behaves_as(...)`"
                )));
            }
            _ => Self::Compatible,
        })
    }

    /// The most texts in a request, and their most bytes. No token is shorter than a byte.
    pub fn limits(self) -> (usize, usize) {
        match self {
            Self::OpenAi => (2048, 290_000),
            // What the strictest of the usual servers takes.
            Self::Compatible | Self::Groq | Self::Ollama => (32, 100_000),
            Self::Mistral => (128, 16_000),
            Self::Gemini { .. } => (100, 1 << 20),
            Self::VertexPredict { most_texts } => (most_texts, 19_000),
            Self::Cohere => (96, 120_000),
            Self::VertexContent { .. } | Self::Titan | Self::Nova => (1, usize::MAX),
        }
    }

    /// Whether the protocol has a place for one text only.
    pub fn is_single(self) -> bool {
        matches!(self, Self::VertexContent { .. } | Self::Titan | Self::Nova)
    }

    /// The tokens that the Gemini API reads of a text. It drops the rest without a word.
    pub fn silent_cut(self, model: &str) -> Option<usize> {
        let Self::Gemini { .. } = self else { return None };
        let known = [("gemini-embedding-001", 2048), ("gemini-embedding-2", 8192)];
        known.into_iter().find(|(name, _)| model.contains(name)).map(|(_, tokens)| tokens)
    }

    pub fn prefixes(self) -> Prefixes {
        match self {
            Self::Gemini { has_task: false } | Self::VertexContent { has_task: false } => {
                Prefixes {
                    query: "task: search result | query: ".into(),
                    document: "title: none | text: ".into(),
                }
            }
            _ => Prefixes::default(),
        }
    }

    pub fn path(self, base: &str, model: &str) -> String {
        let google = |method| {
            let has_version = base.split('/').any(|segment| segment.starts_with("v1"));
            let version = if has_version { "" } else { "/v1beta" };
            format!("{base}{version}/models/{}:{method}", path_segment(bare(model)))
        };
        match self {
            Self::Groq if !base.ends_with("/v1") => {
                format!("{}/openai/v1/embeddings", base.trim_end_matches("/openai"))
            }
            Self::Mistral if !base.ends_with("/v1") => format!("{base}/v1/embeddings"),
            Self::OpenAi | Self::Compatible | Self::Groq | Self::Mistral => {
                format!("{base}/embeddings")
            }
            Self::Ollama => format!("{}/api/embed", base.trim_end_matches("/api")),
            Self::Gemini { .. } => google("batchEmbedContents"),
            Self::VertexContent { .. } => google("embedContent"),
            Self::VertexPredict { .. } => google("predict"),
            Self::Titan | Self::Cohere | Self::Nova => {
                format!("{base}/model/{}/invoke", path_segment(model))
            }
        }
    }

    /// For texts that are within the limits. A `null` is a field that is left out.
    pub fn body(
        self,
        model: &str,
        texts: &[String],
        kind: TextKind,
        options: &EmbedOptions,
    ) -> Value {
        let &EmbedOptions { dimensions, truncate, .. } = options;
        let by_kind = |query, document| if kind == TextKind::Query { query } else { document };
        let task = by_kind("RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT");
        let (only, cut) = (texts.first(), if truncate { "END" } else { "NONE" });
        match self {
            Self::OpenAi => {
                json!({"model": model, "input": texts, "dimensions": dimensions, "encoding_format": "base64"})
            }
            Self::Compatible | Self::Groq => {
                json!({"model": model, "input": texts, "dimensions": dimensions})
            }
            Self::Mistral => {
                json!({"model": model, "input": texts, "output_dimension": dimensions})
            }
            Self::Ollama => {
                json!({"model": model, "input": texts, "dimensions": dimensions, "truncate": truncate})
            }
            Self::Gemini { has_task } => {
                let request = |text| {
                    json!({
                        "model": format!("models/{}", bare(model)),
                        "content": {"parts": [{"text": text}]},
                        "taskType": has_task.then_some(task),
                        "outputDimensionality": dimensions,
                    })
                };
                json!({"requests": texts.iter().map(request).collect::<Value>()})
            }
            Self::VertexContent { has_task } => json!({
                "content": {"parts": [{"text": only}]},
                "embedContentConfig": {
                    "taskType": has_task.then_some(task),
                    "outputDimensionality": dimensions,
                    "autoTruncate": truncate,
                },
            }),
            Self::VertexPredict { .. } => {
                let instance = |text| json!({"content": text, "task_type": task});
                json!({
                    "instances": texts.iter().map(instance).collect::<Value>(),
                    "parameters": {"outputDimensionality": dimensions, "autoTruncate": truncate},
                })
            }
            Self::Titan => json!({"inputText": only, "dimensions": dimensions}),
            Self::Cohere => json!({
                "texts": texts,
                "input_type": by_kind("search_query", "search_document"),
                "output_dimension": dimensions,
                "truncate": cut,
            }),
            Self::Nova => json!({
                "taskType": "SINGLE_EMBEDDING",
                "singleEmbeddingParams": {
                    "embeddingPurpose": by_kind("GENERIC_RETRIEVAL", "GENERIC_INDEX"),
                    "embeddingDimension": dimensions,
                    "text": {"value": only, "truncationMode": cut},
                },
            }),
        }
    }
}

fn bare(model: &str) -> &str {
    model.trim_start_matches("models/")
}
