//! Loading a model when it is first used, and sharing the cores among its callers.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use amphi_core::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi_core::{Error, Result, Usage};
use tokio::sync::{OnceCell, Semaphore};

use super::blocking::blocking;
use super::hub::Hub;
use super::model::Model;
use crate::embed::{EmbedOptions, batches, in_order};

/// Enough for the matrix products to be efficient. A dropped call stops within one batch.
const BATCH_TOKENS: usize = 512;
/// How much text is cut into tokens in one go.
const BATCH_BYTES: usize = 64 << 10;

pub(crate) enum Source {
    Folder(PathBuf),
    Hub(Box<Hub>),
}

pub(crate) struct Local {
    name: String,
    /// What the user called it, for errors.
    spec: String,
    source: Source,
    options: EmbedOptions,
    model: OnceCell<Arc<Model>>,
    cores: usize,
    turns: Arc<Semaphore>,
}

impl EmbeddingProvider for Local {
    fn name(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        EmbedOptions::check(texts)?;
        let made = async {
            self.compute(self.model.get_or_try_init(|| self.load()).await?, texts, kind).await
        };
        made.await.map_err(|why| why.with_context(format_args!("`{}`", self.spec)))
    }
}

impl Local {
    pub fn new(name: String, spec: String, source: Source, options: EmbedOptions) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let turns = Arc::new(Semaphore::new(cores));
        Self { name, spec, source, options, model: OnceCell::new(), cores, turns }
    }

    async fn load(&self) -> Result<Arc<Model>> {
        let folder = match &self.source {
            Source::Folder(folder) => folder.clone(),
            Source::Hub(hub) => hub.folder().await?,
        };
        let options = self.options.clone();
        blocking(move || Model::load(&folder, options).map(Arc::new)).await
    }

    async fn compute(
        &self,
        model: &Arc<Model>,
        texts: &[&str],
        kind: TextKind,
    ) -> Result<Embeddings> {
        let cut = |batch: Range<usize>| {
            let (model, texts) =
                (model.clone(), Vec::from_iter(texts[batch].iter().map(|text| text.to_string())));
            self.in_turn(move || model.windows(&texts, kind))
        };
        let by_bytes = batches(texts.iter().map(|text| text.len()), usize::MAX, BATCH_BYTES);
        let (mut windows, mut counts) = (Vec::new(), Vec::with_capacity(texts.len()));
        for (text, own) in
            in_order(by_bytes, self.cores, cut).await?.into_iter().flatten().enumerate()
        {
            counts.push(own.len() as f32);
            windows.extend(own.into_iter().map(|window| (text, window)));
        }
        windows.sort_by_key(|(_, window)| window.len());

        let windows = Arc::new(windows);
        let run = |batch: Range<usize>| {
            let (model, windows) = (model.clone(), windows.clone());
            self.in_turn(move || {
                model.run(&Vec::from_iter(windows[batch].iter().map(|(_, window)| &window[..])))
            })
        };
        let lengths = || windows.iter().map(|(_, window)| window.len());
        let by_tokens =
            batches(lengths(), self.options.batch_size.unwrap_or(usize::MAX), BATCH_TOKENS);
        let parts = in_order(by_tokens, self.cores, run).await?;

        let usage = Usage::tokens(lengths().sum::<usize>() as u64, 0);
        let model = model.clone();
        let vectors = blocking(move || {
            let mut means = vec![Vec::new(); counts.len()];
            for (&(text, _), part) in windows.iter().zip(parts.into_iter().flatten()) {
                means[text].resize(part.len(), 0.0);
                means[text]
                    .iter_mut()
                    .zip(part)
                    .for_each(|(mean, value)| *mean += value / counts[text]);
            }
            Ok(means.into_iter().map(|mean| model.finish(mean)).collect())
        });
        Ok(Embeddings::new(vectors.await?, usage))
    }

    /// Turns go in order, so a query waits for one batch of a long job and not for the job.
    async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.map_err(Error::other)?;
        blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }
}
