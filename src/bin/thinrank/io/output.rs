//! Output files that appear only when the whole run has succeeded, and never destroy an input.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use same_file::Handle;
use tempfile::NamedTempFile;

use super::live::is_live_input_stopped;
use crate::format::log_info;
use crate::progress::disable_spinner_on_terminal_output;

/// The length of the longest chain of symbolic links that is followed, as on Linux.
const MAX_LINK_COUNT: usize = 40;

pub(super) enum Stream {
    Stdout,
    Stderr,
    File(File),
}

/// The destination of one result.
pub struct Sink {
    name: String,
    pub(super) stream: Stream,
}

impl Sink {
    /// Writes all of `bytes` and flushes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = match &mut self.stream {
            Stream::File(file) => file.write_all(bytes),
            Stream::Stderr => io::stderr().write_all(bytes),
            Stream::Stdout => {
                disable_spinner_on_terminal_output();
                let result = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
                // The signal that stopped the input may have closed the terminal or the pipe too.
                if is_live_input_stopped() { Ok(()) } else { result }
            }
        };
        result.with_context(|| format!("cannot write {}", self.name))
    }
}

/// What a file holds. An output may replace an input only if both are `Series` or both `Model`.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// A table to be filled, or that table after filling.
    Series,
    Model,
    Other,
}

/// An existing regular file, identified across links and spellings of its path.
struct KnownFile {
    handle: Handle,
    name: String,
    content: Content,
}

/// The output files of one run. Each is staged beside its destination, and all are renamed by
/// [`Outputs::commit`]; without that they are deleted on drop.
#[derive(Default)]
pub struct Outputs {
    staged: Vec<(NamedTempFile, PathBuf)>,
    is_stdout_used: bool,
    inputs: Vec<KnownFile>,
    overwritten: Vec<KnownFile>,
}

static STAGED_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Removes the staged files of a run that a signal terminates.
pub fn remove_staged_files() {
    for path in STAGED_PATHS.lock().iter().flat_map(|paths| paths.iter()) {
        let _ = fs::remove_file(path);
    }
}

/// Opens only regular files, since opening a pipe may block.
fn identify_path(path: &Path) -> Option<Handle> {
    path.is_file().then(|| Handle::from_path(path).ok())?
}

fn identify_stream(handle: io::Result<Handle>) -> Option<Handle> {
    handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|file| file.is_file()))
}

enum Destination {
    /// A file descriptor of this process, by its number.
    Descriptor(String),
    Path(PathBuf),
}

/// Follows symbolic links, dangling ones too, so that a link is written through and not replaced.
fn resolve_destination(path: &Path) -> Result<Destination> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINK_COUNT {
        let is_directory =
            path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        let (Some(parent), Some(name), false) = (path.parent(), path.file_name(), is_directory)
        else {
            bail!("it is a directory");
        };
        let directory = parent.canonicalize()?;
        if directory.ends_with("fd")
            && ["/dev/fd", "/proc"].iter().any(|root| directory.starts_with(root))
        {
            return Ok(Destination::Descriptor(name.to_string_lossy().into_owned()));
        }
        match fs::read_link(&path) {
            Ok(target) => path = directory.join(target),
            Err(_) => return Ok(Destination::Path(directory.join(name))),
        }
    }
    bail!("too many levels of symbolic links")
}

fn copy_ownership(from: &Metadata, to: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may change the owner, and only a member of the group may change the group.
        let _ = fchown(to, Some(from.uid()), Some(from.gid()))
            .or_else(|_| fchown(to, None, Some(from.gid())));
    }
    to.set_permissions(from.permissions())
}

impl Outputs {
    /// Registers an input, where `-` is standard input.
    pub fn add_input(&mut self, path: &Path, content: Content) -> Result<()> {
        let is_stdin = path == Path::new("-");
        let handle = if is_stdin { identify_stream(Handle::stdin()) } else { identify_path(path) };
        let name =
            if is_stdin { "on standard input".to_owned() } else { path.display().to_string() };
        self.inputs.extend(handle.map(|handle| KnownFile { handle, name, content }));
        self.check_inputs_are_kept()
    }

    fn check_inputs_are_kept(&self) -> Result<()> {
        for output in &self.overwritten {
            for input in self.inputs.iter().filter(|input| input.handle == output.handle) {
                ensure!(
                    output.content == input.content && output.content != Content::Other,
                    "cannot write {}: that would destroy the input {}; name another file",
                    output.name,
                    input.name
                );
            }
        }
        Ok(())
    }

    /// Creates a file, or takes standard output for `None` and `-`.
    pub fn create(&mut self, path: Option<&Path>, content: Content) -> Result<Sink> {
        let path = path.filter(|path| *path != Path::new("-"));
        let name = path.map_or("standard output".to_owned(), |path| path.display().to_string());
        let staged_count = self.staged.len();
        let stream = path.map_or(Ok(Stream::Stdout), |path| self.open(path));
        let stream = stream.with_context(|| format!("cannot write {name}"))?;
        ensure!(
            !matches!(stream, Stream::Stdout) || !std::mem::replace(&mut self.is_stdout_used, true),
            "two results would go to standard output; name a file for one of them"
        );
        // A file that is appended to would be read and written at once.
        let content = if self.staged.len() > staged_count { content } else { Content::Other };
        let handle = path.map_or_else(|| identify_stream(Handle::stdout()), identify_path);
        self.overwritten.extend(handle.map(|handle| KnownFile {
            handle,
            name: name.clone(),
            content,
        }));
        self.check_inputs_are_kept()?;
        Ok(Sink { name, stream })
    }

    /// A file that the shell opened is written through its descriptor, at the shared offset.
    fn open(&mut self, path: &Path) -> Result<Stream> {
        let (destination, handle) = (resolve_destination(path)?, identify_path(path));
        let is_stream = |number: &str, stream| {
            matches!(&destination, Destination::Descriptor(name) if name == number)
                || (handle.is_some() && handle == identify_stream(stream))
        };
        Ok(match (&destination, fs::metadata(path).ok()) {
            _ if is_stream("1", Handle::stdout()) => Stream::Stdout,
            _ if is_stream("2", Handle::stderr()) => Stream::Stderr,
            (Destination::Path(target), existing)
                if existing.as_ref().is_none_or(Metadata::is_file) =>
            {
                Stream::File(self.stage(target, existing)?)
            }
            _ => Stream::File(File::options().append(true).open(path)?),
        })
    }

    fn stage(&mut self, target: &Path, existing: Option<Metadata>) -> Result<File> {
        ensure!(
            self.staged.iter().all(|(_, other)| other != target),
            "it is named for two results"
        );
        // `File::create_new` gives the default permissions, where `tempfile` would give 0600.
        let temporary = tempfile::Builder::new()
            .prefix(".thinrank-")
            .make_in(target.parent().unwrap_or(target), |path| File::create_new(path))?;
        if let Ok(mut paths) = STAGED_PATHS.lock() {
            paths.push(temporary.path().to_owned());
        }
        if let Some(existing) = existing {
            ensure!(!existing.permissions().readonly(), "it is read-only");
            copy_ownership(&existing, temporary.as_file())?;
        }
        let file = temporary.as_file().try_clone()?;
        self.staged.push((temporary, target.to_owned()));
        Ok(file)
    }

    /// Prints requested text to standard output, or to standard error if a result goes there.
    pub fn print(&mut self, text: &str) -> Result<()> {
        if self.is_stdout_used {
            log_info!("{}", text.trim_end());
            return Ok(());
        }
        self.create(None, Content::Other)?.write(text.as_bytes())
    }

    /// Renames every staged file to its destination. A file that replaces another is synced first,
    /// so that a power failure leaves one of the two.
    pub fn commit(self) -> Result<()> {
        drop((self.inputs, self.overwritten));
        let describe = |target: &Path| format!("cannot write {}", target.display());
        for (temporary, target) in self.staged.iter().filter(|(_, target)| target.exists()) {
            temporary.as_file().sync_all().with_context(|| describe(target))?;
        }
        for (temporary, target) in self.staged {
            let is_replacement = target.exists();
            temporary.persist(&target).with_context(|| describe(&target))?;
            if let (true, Some(directory)) = (is_replacement, target.parent()) {
                // Not every system can sync a directory.
                let _ = File::open(directory).and_then(|directory| directory.sync_all());
            }
        }
        Ok(())
    }
}
