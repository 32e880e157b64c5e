//! Where writing to a path ends up, once its links are followed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

pub enum Target {
    /// No link, and perhaps not there yet. Replacing it keeps the links to it.
    Path(PathBuf),
    /// A file that is already open, as behind `/dev/stdout`. Replacing it would lose what else is written there.
    Stream(File),
}

impl Target {
    pub fn of(path: &Path) -> io::Result<Target> {
        // With a `/` at its end, a link would stand for what it points to.
        let mut path: PathBuf = path.components().collect();
        for _ in 0..MOST_LINKS {
            let folder = path.parent().unwrap_or(Path::new(""));
            let real_folder = folder.canonicalize().unwrap_or_default();
            if real_folder.ends_with("fd") && (real_folder.starts_with("/proc") || real_folder == Path::new("/dev/fd"))
            {
                return stream(&path, Path::new("/dev/fd").canonicalize().is_ok_and(|own| own == real_folder))
                    .map(Target::Stream);
            }
            match fs::read_link(&path) {
                Ok(next) => path = folder.join(next).components().collect(),
                Err(_) => return Ok(Target::Path(path)),
            }
        }
        Err(io::Error::other("its links go round in a circle"))
    }
}

/// The process's own outputs are shared rather than opened again, so that its prints and the file keep one position.
#[cfg_attr(not(unix), expect(unused_variables))]
fn stream(descriptor: &Path, is_own: bool) -> io::Result<File> {
    io::stdout().flush()?;
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        match descriptor.file_name().and_then(|name| name.to_str()).filter(|_| is_own) {
            Some("1") => return io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Some("2") => return io::stderr().as_fd().try_clone_to_owned().map(File::from),
            _ => {}
        }
    }
    File::options().append(true).open(descriptor)
}
