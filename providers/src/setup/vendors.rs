//! The prefixes of a model's name.

use amphi_core::Result;
use url::Url;

use super::clouds::is_deployment;
#[cfg(any(feature = "openai-chat", feature = "deepseek"))]
use crate::chat::{Chat, Dialect};
use crate::encode::{MakeAdapter, Options};
use crate::error::misconfigured;
use crate::profile::is_openai;

pub(crate) struct Vendor {
    pub prefix: &'static str,
    pub base_url: &'static str,
    /// The variable that the vendor's SDK takes another URL from.
    pub url_variable: Option<&'static str>,
    /// Where the key is looked for, in order.
    pub key_variables: &'static [&'static str],
    pub key_header: &'static str,
    /// Where a bearer token is looked for, if there is no key.
    pub token_variable: Option<&'static str>,
    /// Variables that each give one header, and that header.
    pub header_variables: &'static [(&'static str, &'static str)],
    /// A variable with a line of `name: value` for each further header.
    pub headers_variable: Option<&'static str>,
    /// Whether a model at another URL is still one of the vendor's, as behind a gateway.
    pub owns: fn(&str) -> bool,
    /// Whether it is only a URL and a key for a compatible server.
    pub is_preset: bool,
}

const fn bearer(
    prefix: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> Vendor {
    Vendor {
        prefix,
        base_url,
        url_variable: None,
        key_variables,
        key_header: "authorization",
        token_variable: None,
        header_variables: &[],
        headers_variable: None,
        owns: |_| true,
        is_preset: false,
    }
}

const fn preset(
    prefix: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> Vendor {
    Vendor { is_preset: true, owns: |_| false, ..bearer(prefix, base_url, key_variables) }
}

/// That of a model with a [`WireFormat`](crate::wire::WireFormat) of its own.
pub(super) const OUTSIDE: Vendor = preset("", "https://api.example.com", &[]);

const OPENAI: Vendor = Vendor {
    owns: is_openai,
    url_variable: Some("OPENAI_BASE_URL"),
    header_variables: &[
        ("OPENAI_ORG_ID", "openai-organization"),
        ("OPENAI_PROJECT_ID", "openai-project"),
    ],
    ..bearer("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
};

pub(super) const VENDORS: &[Vendor] = &[
    OPENAI,
    Vendor { prefix: "openai-chat", ..OPENAI },
    Vendor {
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_header: "x-api-key",
        token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
        headers_variable: Some("ANTHROPIC_CUSTOM_HEADERS"),
        owns: |model| model.contains("claude"),
        ..bearer("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"])
    },
    Vendor {
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        key_header: "x-goog-api-key",
        ..bearer(
            "gemini",
            "https://generativelanguage.googleapis.com",
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        )
    },
    bearer("deepseek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"]),
    Vendor {
        url_variable: Some("OLLAMA_HOST"),
        ..bearer("ollama", "http://localhost:11434", &["OLLAMA_API_KEY"])
    },
    bearer("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    Vendor {
        url_variable: Some("GROQ_BASE_URL"),
        headers_variable: Some("GROQ_CUSTOM_HEADERS"),
        ..bearer("groq", "https://api.groq.com", &["GROQ_API_KEY"])
    },
    bearer("mistral", "https://api.mistral.ai", &["MISTRAL_API_KEY"]),
    // A cloud's URL here only shows the form.
    Vendor {
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        key_header: "api-key",
        token_variable: Some("AZURE_OPENAI_AD_TOKEN"),
        owns: is_openai,
        ..bearer("azure", "https://RESOURCE.openai.azure.com", &["AZURE_OPENAI_API_KEY"])
    },
    Vendor {
        url_variable: Some("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        ..bearer(
            "bedrock",
            "https://bedrock-runtime.REGION.amazonaws.com",
            &["AWS_BEARER_TOKEN_BEDROCK"],
        )
    },
    Vendor {
        url_variable: Some("GOOGLE_VERTEX_BASE_URL"),
        key_header: "x-goog-api-key",
        ..bearer("vertex", "https://REGION-aiplatform.googleapis.com", &["GOOGLE_API_KEY"])
    },
    preset("xai", "https://api.x.ai/v1", &["XAI_API_KEY"]),
    preset("together", "https://api.together.xyz/v1", &["TOGETHER_API_KEY"]),
    preset("fireworks", "https://api.fireworks.ai/inference/v1", &["FIREWORKS_API_KEY"]),
    preset("cerebras", "https://api.cerebras.ai/v1", &["CEREBRAS_API_KEY"]),
    preset("sambanova", "https://api.sambanova.ai/v1", &["SAMBANOVA_API_KEY"]),
    preset("moonshot", "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY"]),
    preset("lmstudio", "http://localhost:1234/v1", &[]),
    preset("llamacpp", "http://localhost:8080/v1", &["LLAMA_API_KEY"]),
    preset("vllm", "http://localhost:8000/v1", &["VLLM_API_KEY"]),
];

impl Vendor {
    /// Splits `provider:model`.
    pub fn of(spec: &str) -> Result<(&'static Self, &str)> {
        let (prefix, model) = spec.split_once(':').unwrap_or_default();
        let vendor =
            VENDORS.iter().find(|vendor| vendor.prefix.eq_ignore_ascii_case(prefix.trim()));
        vendor.zip(Some(model.trim()).filter(|model| !model.is_empty())).ok_or_else(|| {
            let prefixes: Vec<_> = VENDORS.iter().map(|vendor| vendor.prefix).collect();
            misconfigured(format!(
                "{spec:?} names no model: write PROVIDER:MODEL, where PROVIDER is one of {}",
                prefixes.join(", ")
            ))
        })
    }

    pub fn host(&self) -> Option<&str> {
        self.base_url.split('/').nth(2)
    }

    /// The prefix whose protocol is spoken: a cloud serves several, and a preset is only a URL.
    pub fn protocol(&self, is_claude: bool, base: &Url) -> Result<&'static str> {
        self.check_cloud()?;
        Ok(match self.prefix {
            "azure" if is_deployment(base) => "openai-chat",
            "azure" => "openai",
            "vertex" if is_claude => "anthropic",
            "vertex" => "gemini",
            _ if self.is_preset => "openai-chat",
            prefix => prefix,
        })
    }

    /// A cloud's credentials come with the feature of its name.
    pub fn check_cloud(&self) -> Result<()> {
        let clouds = [
            ("azure", cfg!(feature = "azure")),
            ("bedrock", cfg!(feature = "bedrock")),
            ("vertex", cfg!(feature = "vertex")),
        ];
        match clouds.contains(&(self.prefix, false)) {
            true => Err(misconfigured(format!("`{0}:` needs Amphi's `{0}` feature", self.prefix))),
            false => Ok(()),
        }
    }

    pub fn adapter(&self, protocol: &str, options: &Options) -> Result<MakeAdapter> {
        match protocol {
            #[cfg(feature = "bedrock")]
            "bedrock" => Ok(|options| Box::new(crate::converse::Converse { options })),
            #[cfg(feature = "openai")]
            "openai" => Ok(|options| Box::new(crate::responses::Responses(options))),
            #[cfg(feature = "anthropic")]
            "anthropic" => Ok(|options| Box::new(crate::anthropic::Anthropic { options })),
            #[cfg(feature = "gemini")]
            "gemini" => Ok(|options| Box::new(crate::gemini::Gemini { options })),
            #[cfg(feature = "ollama")]
            "ollama" => Ok(|options| Box::new(crate::ollama::Ollama { options })),
            #[cfg(feature = "deepseek")]
            "deepseek" => Ok(|options| Box::new(Chat { dialect: Dialect::DeepSeek, options })),
            #[cfg(feature = "openai-chat")]
            "openai-chat" => Ok(|options| {
                let dialect = if options.is_own { Dialect::OpenAi } else { Dialect::Compatible };
                Box::new(Chat { dialect, options })
            }),
            #[cfg(feature = "openai-chat")]
            "openrouter" => Ok(|options| Box::new(Chat { dialect: Dialect::OpenRouter, options })),
            #[cfg(feature = "openai-chat")]
            "groq" => Ok(|options| Box::new(Chat { dialect: Dialect::Groq, options })),
            #[cfg(feature = "openai-chat")]
            "mistral" => Ok(|options| Box::new(Chat { dialect: Dialect::Mistral, options })),
            prefix => {
                let is_preset = matches!(prefix, "openrouter" | "groq" | "mistral");
                let feature = if is_preset { "openai-chat" } else { prefix };
                let (prefix, model) = (self.prefix, &options.model);
                Err(misconfigured(format!("`{prefix}:{model}` needs Amphi's `{feature}` feature")))
            }
        }
    }
}

/// The headings of a model's rows in the table of profiles.
pub(super) fn sections(protocol: &str, is_own: bool, is_claude: bool) -> Vec<&str> {
    match protocol {
        "bedrock" => vec![if is_claude { "anthropic" } else { "bedrock-other" }, "bedrock"],
        own if is_own => vec![own],
        "anthropic" => vec!["messages"],
        _ => vec!["compatible"],
    }
}
