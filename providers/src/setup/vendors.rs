//! The prefixes of a model's name.

use amphi_core::Result;

#[cfg(any(feature = "openai-chat", feature = "deepseek"))]
use crate::chat::{Chat, Dialect};
use crate::encode::{Adapter, Options};
use crate::error::misconfigured;
use crate::family;

pub(crate) struct Vendor {
    pub prefix: &'static str,
    pub base_url: &'static str,
    /// Where the key is looked for, in order.
    pub key_variables: &'static [&'static str],
    pub key_header: &'static str,
    /// Whether a model at another URL is still one of the vendor's, as behind a gateway.
    pub owns: fn(&str) -> bool,
}

const fn bearer(
    prefix: &'static str,
    base_url: &'static str,
    key_variables: &'static [&'static str],
) -> Vendor {
    Vendor { prefix, base_url, key_variables, key_header: "authorization", owns: |_| true }
}

const OPENAI: Vendor = Vendor {
    owns: family::is_openai,
    ..bearer("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
};

pub(super) const VENDORS: &[Vendor] = &[
    OPENAI,
    Vendor { prefix: "openai-chat", ..OPENAI },
    Vendor {
        key_header: "x-api-key",
        owns: |model| model.contains("claude"),
        ..bearer("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"])
    },
    Vendor {
        key_header: "x-goog-api-key",
        ..bearer(
            "gemini",
            "https://generativelanguage.googleapis.com",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        )
    },
    bearer("deepseek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"]),
    bearer("ollama", "http://localhost:11434", &["OLLAMA_API_KEY"]),
    bearer("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    bearer("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    bearer("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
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

    pub fn adapter(&self, options: Options) -> Result<Box<dyn Adapter>> {
        #[cfg(any(feature = "openai-chat", feature = "deepseek"))]
        let chat = |dialect| Ok(Box::new(Chat { dialect, options: options.clone() }) as _);
        match self.prefix {
            #[cfg(feature = "openai")]
            "openai" => Ok(Box::new(crate::responses::Responses(options))),
            #[cfg(feature = "anthropic")]
            "anthropic" => Ok(Box::new(crate::anthropic::Anthropic::new(options))),
            #[cfg(feature = "gemini")]
            "gemini" => Ok(Box::new(crate::gemini::Gemini::new(options))),
            #[cfg(feature = "ollama")]
            "ollama" => Ok(Box::new(crate::ollama::Ollama::new(options))),
            #[cfg(feature = "deepseek")]
            "deepseek" => chat(Dialect::DeepSeek),
            #[cfg(feature = "openai-chat")]
            "openai-chat" => {
                chat(if options.is_own { Dialect::OpenAi } else { Dialect::Compatible })
            }
            #[cfg(feature = "openai-chat")]
            "openrouter" => chat(Dialect::OpenRouter),
            #[cfg(feature = "openai-chat")]
            "groq" => chat(Dialect::Groq),
            #[cfg(feature = "openai-chat")]
            "mistral" => chat(Dialect::Mistral),
            prefix => {
                let is_preset = matches!(prefix, "openrouter" | "groq" | "mistral");
                let feature = if is_preset { "openai-chat" } else { prefix };
                let model = &options.model;
                Err(misconfigured(format!("`{prefix}:{model}` needs Amphi's `{feature}` feature")))
            }
        }
    }
}
