//! Keeping the file tools and the confined shell from the files that usually hold secrets.

use std::path::Path;

use amphi_core::{Error, ErrorKind, Result};

use super::Toolbox;
use super::root::Located;
use crate::secret_names::has_secret_name;

impl Toolbox {
    /// Whether the file at `below` in `place`, which is `place` itself if that is empty, is off
    /// limits. Every name on the way counts, since `.env` may be a link as well as a link's target.
    pub(super) fn is_secret(&self, place: &Located, below: &Path) -> bool {
        let file = place.absolute.join(below);
        let mut aliases = place.aliases.iter().map(|alias| alias.join(below));
        (has_secret_name(&file) || aliases.any(|alias| has_secret_name(&alias)))
            && !self.allows_secret(&file)
    }

    pub(super) fn allows_secret(&self, file: &Path) -> bool {
        self.allowed_secrets.iter().any(|open| file.starts_with(open))
    }

    #[cfg(target_os = "linux")]
    pub(super) fn allows_secret_in(&self, folder: &Path) -> bool {
        self.allowed_secrets.iter().any(|open| open.starts_with(folder))
    }

    /// Judges by name alone, so that the answer tells nothing of the content.
    pub(super) fn refuse_secret(&self, given: &str, file: &Located) -> Result<()> {
        if self.is_secret(file, Path::new("")) {
            let why = format!(
                "`{given}` is, or leads to, a file that usually holds secrets: it cannot be read \
                 or changed unless the application opens it with `Toolbox::allow_secrets`"
            );
            return Err(Error::new(ErrorKind::Refused, why));
        }
        Ok(())
    }
}
