//! What a file's replacement takes over from it.

use std::fs::File;
use std::io;

/// These vouch for the old content, so a write in place would not keep them either.
#[cfg(unix)]
const OF_THE_CONTENT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];
#[cfg(unix)]
const ACL: &str = "system.posix_acl_access";

/// Gives `new` the owner, extended attributes and permissions of `old`.
pub fn copy(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, but a member of its group can keep that.
        for owner in [None, Some(metadata.uid())] {
            _ = fchown(new, owner, Some(metadata.gid()));
        }
        copy_extended(old, new)?;
    }
    new.set_permissions(metadata.permissions())
}

#[cfg(unix)]
fn copy_extended(old: &File, new: &File) -> io::Result<()> {
    use xattr::FileExt;

    let names = match old.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(()),
        names => names?,
    };
    // An ACL that the new file inherited from its folder would let more people in.
    if new.list_xattr()?.any(|name| name == ACL) {
        new.remove_xattr(ACL)?;
    }
    for name in names.filter(|name| !OF_THE_CONTENT.iter().any(|skipped| name == skipped)) {
        let copy = || match old.get_xattr(&name)? {
            // Setting a security label may be forbidden even if it would stay the same.
            Some(value) if new.get_xattr(&name)?.as_ref() != Some(&value) => {
                new.set_xattr(&name, &value)
            }
            _ => Ok(()),
        };
        copy().map_err(|why| {
            io::Error::other(format!("not changed, as its attribute {name:?} would be lost: {why}"))
        })?;
    }
    Ok(())
}

/// Whether the file has other names, which go on naming the old content once it is replaced.
pub fn has_hard_links(metadata: &cap_std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return cap_std::fs::MetadataExt::nlink(metadata) > 1;
    #[cfg(not(unix))]
    {
        _ = metadata;
        false
    }
}
