//! Where a server's tokens are kept.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use amphi_core::Result;
use amphi_toolbox::process::Environment;
use rmcp::transport::auth::{AuthError, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{lock, misconfigured};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    credentials: T,
}

#[derive(Clone)]
pub struct Tokens {
    file: Option<PathBuf>,
    current: Arc<Mutex<Option<StoredCredentials>>>,
}

impl Tokens {
    pub fn new(url: &str, folder: Option<&Path>) -> Self {
        // A token goes only to the address that it was got for. The toolbox keeps away from `*.key`.
        let name = format!("{}.key", Uuid::new_v5(&Uuid::NAMESPACE_URL, url.as_bytes()));
        Self { file: folder.map(|folder| folder.join(name)), current: Arc::default() }
    }

    pub fn read_file(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        // A parser's message could quote a token.
        let unusable = |why: &str| {
            misconfigured(format!(
                "the tokens in `{}` {why}; remove it to sign in again",
                file.display()
            ))
        };
        let bytes = match fs::read(file) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(|why| unusable(&format!("cannot be read ({why})")))?,
        };
        let saved: Saved<Value> =
            serde_json::from_slice(&bytes).map_err(|_| unusable("are damaged"))?;
        if saved.version != VERSION {
            return Err(unusable(&format!(
                "have format {}, and this build reads {VERSION}",
                saved.version
            )));
        }
        *lock(&self.current) =
            serde_json::from_value(saved.credentials).map_err(|_| unusable("are damaged"))?;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.current).is_none()
    }

    pub fn scopes(&self) -> Vec<String> {
        lock(&self.current).as_ref().map(|it| it.granted_scopes.clone()).unwrap_or_default()
    }

    pub fn secrets(&self) -> Environment {
        let (current, mut secrets) =
            (serde_json::to_value(&*lock(&self.current)), Environment::default());
        for name in ["access_token", "refresh_token"] {
            if let Ok(Some(token)) = current.as_ref().map(|it| it["token_response"][name].as_str())
            {
                secrets.set(name.to_uppercase(), token);
            }
        }
        secrets
    }

    fn keep(&self, credentials: Option<StoredCredentials>) -> Result<(), AuthError> {
        lock(&self.current).clone_from(&credentials);
        let Some(file) = &self.file else { return Ok(()) };
        write(file, &Saved { version: VERSION, credentials })
            .map_err(|why| AuthError::CredentialStoreError(format!("`{}`: {why}", file.display())))
    }
}

/// In one step, and for the owner alone, as a temporary file is.
fn write(file: &Path, saved: &impl Serialize) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut new = tempfile::Builder::new().suffix(".key").tempfile_in(folder)?;
    new.write_all(&serde_json::to_vec(saved)?)?;
    new.as_file().sync_data()?;
    new.persist(file).map(drop).map_err(Into::into)
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        // Another program may have renewed them, which ends the old ones.
        self.read_file().map_err(|why| AuthError::CredentialStoreError(why.to_string()))?;
        Ok(lock(&self.current).clone())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.keep(Some(credentials))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.keep(None)
    }
}
