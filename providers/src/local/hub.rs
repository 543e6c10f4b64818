//! Fetching a model from Hugging Face, into the cache that its own clients use.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use amphi_core::platform::{sleep, timeout};
use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use http::header::LOCATION;
use reqwest::{Client, Method, Response};
use url::Url;
use uuid::Uuid;

use super::blocking::blocking;
use super::folder::{MODULES, NETWORK, SETTINGS, TOKENIZER, WEIGHTS, missing};
use super::settings::Settings;
use crate::error::misconfigured;
use crate::transport::backend::with_reqwest;
use crate::transport::{Failure, Retries, Secrets, backend, rejected, silent};

const MOST_REDIRECTS: usize = 8;
const WRITE_BYTES: usize = 1 << 20;

pub(crate) struct Hub {
    /// `owner/name`, checked to be plain.
    pub repository: String,
    /// A branch, a tag or a commit, checked to be plain.
    pub revision: String,
    pub endpoint: Url,
    pub token: Option<String>,
    pub cache: PathBuf,
    pub is_offline: bool,
    pub client: Option<Client>,
    pub proxy: Option<String>,
    pub connect_timeout: Duration,
    pub silence: Duration,
    pub retries: Retries,
}

impl Hub {
    /// The folder with the model's files. What the cache has is not asked for again, so a model
    /// stays the same when its branch moves.
    pub async fn folder(&self) -> Result<PathBuf> {
        let reference = self.root().join("refs").join(&self.revision);
        let known = fs::read_to_string(&reference).unwrap_or_else(|_| self.revision.clone());
        let known = Some(known.trim().to_owned()).filter(|commit| is_commit(commit));
        let commit = match known {
            Some(commit) => commit,
            None if self.is_offline => return Err(self.not_cached(NETWORK)),
            None => {
                let commit = self.retrying(NETWORK, || self.commit()).await?;
                Partial::write(&reference, commit.as_bytes())?;
                commit
            }
        };
        let folder = self.root().join("snapshots").join(&commit);
        for file in SETTINGS {
            self.provide(file, &commit).await?;
        }
        // A model that cannot run is not worth its download.
        let path = folder.clone();
        blocking(move || Settings::read(&path).map(drop)).await?;
        for file in [TOKENIZER, WEIGHTS] {
            self.provide(file, &commit).await?;
            if !folder.join(file).exists() {
                return Err(missing(file));
            }
        }
        Ok(folder)
    }

    fn root(&self) -> PathBuf {
        self.cache.join(format!("models--{}", self.repository.replace('/', "--")))
    }

    /// Sees that the cache has the file, or a note that the model has none.
    async fn provide(&self, file: &str, commit: &str) -> Result<()> {
        let is_in = |part| self.root().join(part).join(commit).join(file).exists();
        match file {
            _ if is_in("snapshots") || is_in(".no_exist") => Ok(()),
            _ if !self.is_offline => self.retrying(file, || self.download(file, commit)).await,
            NETWORK | MODULES | TOKENIZER | WEIGHTS => Err(self.not_cached(file)),
            // A download of a whole model leaves no notes.
            _ => Ok(()),
        }
    }

    fn not_cached(&self, file: &str) -> Error {
        let cache = self.cache.display();
        misconfigured(format!("its {file} is not in {cache}, and HF_HUB_OFFLINE is set"))
    }

    async fn retrying<T, F>(&self, file: &str, ask: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut attempt = 0;
        loop {
            let failure = match ask().await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            attempt += 1;
            let Some(delay) = self.retries.delay(attempt, &failure) else {
                let origin = self.endpoint.origin().ascii_serialization();
                return Err(failure.error.with_context(format_args!("{file} from {origin}")));
            };
            sleep(delay).await;
        }
    }

    /// Where the revision stands now. Mirrors say that only in the answer to a `HEAD`.
    async fn commit(&self) -> Result<String, Failure> {
        let response = self.find(Method::HEAD, NETWORK, &self.revision).await?;
        let response =
            response.ok_or_else(|| misconfigured("there is no such model or revision"))?;
        let unnamed = || misconfigured("the reply names no commit, as Hugging Face's do").into();
        commit_of(&response).map(Into::into).ok_or_else(unnamed)
    }

    async fn download(&self, file: &str, commit: &str) -> Result<(), Failure> {
        let path = |part| self.root().join(part).join(commit).join(file);
        let Some(mut response) = self.find(Method::GET, file, commit).await? else {
            // A cache that cannot be written is still of use.
            let _ = Partial::write(&path(".no_exist"), b"");
            return Ok(());
        };
        let (mut partial, mut unwritten) = (Partial::new(&path("snapshots"))?, Vec::new());
        loop {
            let next = timeout(self.silence, response.chunk()).await;
            let chunk =
                next.ok_or_else(|| silent(self.silence))?.map_err(with_reqwest::describe)?;
            unwritten.extend_from_slice(chunk.as_deref().unwrap_or_default());
            if chunk.is_none() || unwritten.len() >= WRITE_BYTES {
                let bytes = std::mem::take(&mut unwritten);
                partial = blocking(move || partial.add(&bytes)).await?;
            }
            if chunk.is_none() {
                return Ok(blocking(move || partial.finish()).await?);
            }
        }
    }

    /// `None` if there is no such file. It follows redirects itself, so only the hub gets the token.
    async fn find(
        &self,
        method: Method,
        file: &str,
        revision: &str,
    ) -> Result<Option<Response>, Failure> {
        let mut url = self.endpoint.clone();
        let (base, revision) =
            (self.endpoint.path().trim_end_matches('/'), revision.replace('/', "%2F"));
        url.set_path(&format!("{base}/{}/resolve/{revision}/{file}", self.repository));
        for _ in 0..MOST_REDIRECTS {
            let client = match &self.client {
                Some(client) => client.clone(),
                None => with_reqwest::downloader(&url, self.connect_timeout, self.proxy.clone())?,
            };
            let mut request = client.request(method.clone(), url.clone());
            if let Some((name, value)) = backend::own_header("") {
                request = request.header(name, value);
            }
            let is_hub = url.origin() == self.endpoint.origin();
            let is_private = url.scheme() == "https" || is_this_machine(url.host_str());
            if let Some(token) = self.token.as_ref().filter(|_| is_hub && is_private) {
                request = request.bearer_auth(token);
            }
            let response = timeout(self.silence, request.send()).await;
            let response =
                response.ok_or_else(|| silent(self.silence))?.map_err(with_reqwest::describe)?;
            let onward =
                response.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            match (response.status().as_u16(), onward) {
                (200, _) => return Ok(Some(response)),
                (404, _) if is_hub => return Ok(None),
                (300..400, _) if method == Method::HEAD && commit_of(&response).is_some() => {
                    return Ok(Some(response));
                }
                (300..400, Some(onward))
                    if onward.scheme() == "https" || url.scheme() == "http" =>
                {
                    url = onward
                }
                _ => return Err(self.refusal(response).await),
            }
        }
        Err(Error::new(ErrorKind::InvalidReply, "the redirects do not end").into())
    }

    async fn refusal(&self, response: Response) -> Failure {
        let mut secrets = Secrets::default();
        self.token.iter().for_each(|token| secrets.add(token));
        let mut failure =
            rejected(with_reqwest::in_chunks(response), self.silence, &secrets, None).await;
        // Hugging Face does not tell strangers which it is.
        if failure.error.kind() == ErrorKind::Auth {
            failure.error =
                failure.error.with_context("there is no such model, or it needs HF_TOKEN");
        }
        failure
    }
}

fn commit_of(response: &Response) -> Option<&str> {
    response.headers().get("x-repo-commit")?.to_str().ok().filter(|text| is_commit(text))
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A file that gets its name only when it is whole, so other processes may share the cache.
struct Partial {
    file: File,
    path: PathBuf,
    goal: PathBuf,
}

impl Partial {
    fn new(goal: &Path) -> Result<Self> {
        let path = goal.with_file_name(format!("{}.incomplete", Uuid::new_v4()));
        let made =
            goal.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&path));
        Ok(Self { file: made.map_err(|why| unwritten(goal, why))?, path, goal: goal.into() })
    }

    fn write(goal: &Path, bytes: &[u8]) -> Result<()> {
        Self::new(goal)?.add(bytes)?.finish()
    }

    fn add(mut self, bytes: &[u8]) -> Result<Self> {
        self.file.write_all(bytes).map_err(|why| unwritten(&self.goal, why))?;
        Ok(self)
    }

    fn finish(self) -> Result<()> {
        let done = self.file.sync_all().and_then(|()| fs::rename(&self.path, &self.goal));
        done.map_err(|why| unwritten(&self.goal, why))
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn unwritten(path: &Path, why: io::Error) -> Error {
    misconfigured(format!("cannot write {} (HF_HOME moves the cache): {why}", path.display()))
}
