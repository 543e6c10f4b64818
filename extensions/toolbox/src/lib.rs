//! Shell and file tools for a coding agent. A `Toolbox` makes them for one folder, and an agent
//! gets only those that you give it.

mod files_read;
#[doc(hidden)]
pub mod process;
#[cfg(feature = "secrets")]
mod secret_names;
#[cfg(feature = "tools")]
mod tools;

pub use files_read::FilesRead;
#[cfg(feature = "secrets")]
#[doc(hidden)]
pub use secret_names::has_secret_name;
#[cfg(feature = "tools")]
pub use tools::Toolbox;
