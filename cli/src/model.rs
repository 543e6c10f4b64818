//! The options that name a model.

use std::time::Duration;

use amphi::ModelBuilder;

/// Whoever waits at a terminal would rather see a rate limit than sit through it.
pub const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ModelOptions {
    /// The model, as PROVIDER:MODEL
    #[arg(long, value_name = "SPEC", env = "AMPHI_MODEL")]
    model: String,
    /// Where the API is, as in the provider's own SDK
    #[arg(long, value_name = "URL", env = "AMPHI_BASE_URL", hide_env_values = true)]
    base_url: Option<String>,
    /// The model that this deployment or alias really is
    #[arg(long, value_name = "MODEL", env = "AMPHI_BEHAVES_AS")]
    behaves_as: Option<String>,
    /// Rules for what the model can do, such as 'window=32768 images=no'
    #[arg(long, value_name = "RULES", env = "AMPHI_PROFILE")]
    profile: Option<String>,
    /// Ask for each reply in one piece
    #[arg(long)]
    no_stream: bool,
}

impl ModelOptions {
    pub fn builder(&self) -> ModelBuilder {
        let given = |option: &Option<String>| option.clone().filter(|text| !text.is_empty());
        let model = amphi::model(&self.model)
            .streaming(!self.no_stream)
            .max_retry_delay(LONGEST_RETRY_DELAY);
        let model = given(&self.base_url).into_iter().fold(model, ModelBuilder::base_url);
        let model = given(&self.behaves_as).into_iter().fold(model, ModelBuilder::behaves_as);
        given(&self.profile).into_iter().fold(model, ModelBuilder::profile)
    }
}
