//! A folder on this machine.
//!
//! object_store's own follows symbolic links to folders and hides some names, so this one works on descriptors.

mod folders;
mod upload;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use folders::Folders;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{FileStat, Mode, SFlag, fstatat};
use nix::unistd::{AccessFlags, UnlinkatFlags, access, linkat, unlinkat};
use percent_encoding::percent_decode_str;
use upload::{LocalUpload, partial_name};
use walkdir::WalkDir;

use super::no_file::NOT_A_FILE;
use super::{
    Backend, Copied, Deleted, Details, Download, Entry, Fault, Outcome, Traits, Transfer, Upload, in_threads, key,
};
use crate::settings::Secret;
use crate::spelling;

/// A delete mostly waits for the disk, or for the network.
const MOST_THREADS: usize = 4;
const KEYS_PER_THREAD: usize = 250;

pub struct Local {
    root: PathBuf,
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Fault {
        Fault(errno.desc().to_lowercase())
    }
}

impl Local {
    /// `rest` is what follows `file:`. A relative path starts at the settings' folder.
    pub fn open(rest: &str, options: &BTreeMap<String, Secret>, folder: &Path) -> Result<Local> {
        if let Some(name) = options.keys().next() {
            bail!("unknown option `{name}`; {}", spelling::suggest(name, ["marker"], "a folder has only `marker`"));
        }
        let path = rest.strip_prefix("//").unwrap_or(rest);
        // In a URL, `localhost` is the host and no folder.
        let path = match rest.split_at_checked("//localhost".len()) {
            Some((host, path)) if host.eq_ignore_ascii_case("//localhost") && path.starts_with('/') => path,
            _ => path,
        };
        ensure!(!path.is_empty(), "url names no folder; write file:///FOLDER");
        Ok(Local { root: folder.join(&*percent_decode_str(path).decode_utf8()?).components().collect() })
    }

    /// The folder in which `name` really is: the package links it to where the service may write.
    pub fn holding(folder: &Path, name: &str) -> Local {
        let target = folder.join(name).read_link().map(|target| folder.join(target)).ok();
        let parent = target.as_deref().filter(|target| target.ends_with(name)).and_then(Path::parent);
        Local { root: parent.unwrap_or(folder).to_owned() }
    }

    pub fn put(&self, key: &str, bytes: &[u8]) -> Outcome<()> {
        upload::put(&mut Folders::new(&self.root)?, key, bytes)
    }

    pub fn address(&self) -> String {
        format!("file:{}", self.root.to_string_lossy().trim_end_matches('/'))
    }

    pub fn is_empty(&self) -> bool {
        let Ok(mut entries) = self.root.read_dir() else { return false };
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == key::LEDGER))
    }

    /// Copies by hard link. `None` is for a file that has to be streamed instead.
    pub fn link(&self, target: &Local, transfers: &[Transfer]) -> Vec<Option<Outcome<Copied>>> {
        let linked = || -> Outcome<Vec<Option<Outcome<Copied>>>> {
            let (mut from, mut to) = (Folders::new(&self.root)?, Folders::new(&target.root)?);
            let linked = transfers.iter().map(|transfer| link_one(&mut from, &mut to, transfer).transpose()).collect();
            to.sync()?;
            Ok(linked)
        };
        linked().unwrap_or_else(|fault| vec![Some(Err(fault)); transfers.len()])
    }

    /// Those of `keys` whose file has another name too.
    pub fn linked<'k>(&self, keys: &'k [String]) -> Outcome<Vec<&'k String>> {
        let mut folders = Folders::new(&self.root)?;
        let mut linked = Vec::new();
        for key in keys {
            if let Some((folder, name)) = folders.find(key)?
                && stat(folder, name)?.is_some_and(|file| file.st_nlink > 1)
            {
                linked.push(key);
            }
        }
        Ok(linked)
    }

    /// Fails if the folder exists, and this user may not add files to it.
    pub fn may_write_in(&self, prefix: &str) -> Outcome<()> {
        let folder = self.folder(prefix)?;
        Ok(folder.map_or(Ok(()), |folder| access(&folder, AccessFlags::W_OK | AccessFlags::X_OK))?)
    }

    /// As `may_write_in`, and for a folder that is not there, fails if it could not be made.
    pub fn may_make(&self, prefix: &str) -> Outcome<()> {
        Ok(access(self.folder(prefix)?.as_ref().unwrap_or(&self.root), AccessFlags::W_OK | AccessFlags::X_OK)?)
    }

    /// Where `prefix` is, once it is known to exist and to lead through no link.
    fn folder(&self, prefix: &str) -> Outcome<Option<PathBuf>> {
        Ok(Folders::new(&self.root)?.find(&format!("{prefix}/-"))?.map(|_| self.root.join(prefix)))
    }
}

impl Backend for Local {
    fn reach(&self) -> Outcome<()> {
        Folders::new(&self.root).map(drop)
    }

    fn keeps_copies(&self, _: &str) -> Outcome<Option<String>> {
        Ok(None)
    }

    fn sizes(&self, keys: &[String]) -> Vec<Outcome<Option<u64>>> {
        let size = |folders: &mut Folders, key: &String| match folders.find(key)? {
            Some((folder, name)) => Ok(stat(folder, name)?.map(|stat| stat.st_size as u64)),
            None => Ok(None),
        };
        match Folders::new(&self.root) {
            Ok(mut folders) => keys.iter().map(|key| size(&mut folders, key)).collect(),
            Err(fault) => vec![Err(fault); keys.len()],
        }
    }

    fn delete(&self, keys: &[String]) -> Vec<Outcome<Deleted>> {
        let delete = |keys: &[String]| -> Outcome<Vec<Outcome<Deleted>>> {
            let mut folders = Folders::new(&self.root)?;
            let deleted = keys.iter().map(|key| delete_one(&mut folders, key).map(|()| Deleted::Gone)).collect();
            folders.sync()?;
            Ok(deleted)
        };
        let share = KEYS_PER_THREAD.max(keys.len().div_ceil(MOST_THREADS));
        in_threads(keys, share, |keys| delete(keys).unwrap_or_else(|fault| vec![Err(fault); keys.len()]))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<bool> {
        let Some(folder) = self.folder(prefix)? else { return Ok(true) };
        for entry in WalkDir::new(folder) {
            let (metadata, entry) = match entry.and_then(|e| Ok((e.metadata()?, e))) {
                Ok(found) => found,
                Err(error) => match error.io_error().map(std::io::Error::kind) {
                    Some(std::io::ErrorKind::NotFound) => continue,
                    kind => bail!("cannot list a folder: {}", kind.unwrap_or(std::io::ErrorKind::Other)),
                },
            };
            if !metadata.is_dir() {
                let key = entry.path().strip_prefix(&self.root)?.to_string_lossy().into_owned();
                let modified = written_at(entry.path(), metadata.modified()?.into());
                visit(Entry { key, bytes: metadata.len(), modified, is_past: false })?;
            }
        }
        Ok(true)
    }

    fn names(&self, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        // At the top of a mounted disk, only root may enter lost+found.
        let is_foreign = |top: &str| !key::is_reserved(top) && top != "lost+found";
        let walk = WalkDir::new(&self.root).min_depth(1).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() > 1 || is_foreign(&entry.file_name().to_string_lossy())) {
            match entry.map_err(|error| error.io_error().map_or(std::io::ErrorKind::Other, std::io::Error::kind)) {
                Ok(entry) if !entry.file_type().is_dir() => {
                    visit(&entry.path().strip_prefix(&self.root)?.to_string_lossy())?
                }
                Ok(_) | Err(std::io::ErrorKind::NotFound) => {}
                Err(kind) => bail!("cannot list a folder: {kind}"),
            }
        }
        Ok(())
    }

    fn prune(&self, prefix: &str) -> Outcome<()> {
        let Some(folder) = self.folder(prefix)? else { return Ok(()) };
        let mut folders = Folders::new(&self.root)?;
        for entry in WalkDir::new(folder).contents_first(true).into_iter().flatten() {
            let key = entry.path().strip_prefix(&self.root).ok().and_then(Path::to_str);
            if let Some(key) = key.filter(|_| entry.file_type().is_dir())
                && let Some((parent, name)) = folders.find(key)?
            {
                match unlinkat(parent, name, UnlinkatFlags::RemoveDir) {
                    Ok(()) | Err(Errno::ENOTEMPTY | Errno::EEXIST | Errno::ENOENT | Errno::EBUSY) => {}
                    Err(errno) => return Err(Fault(format!("cannot remove an empty folder: {}", Fault::from(errno)))),
                }
            }
        }
        Ok(())
    }

    fn remove_bucket(&self, name: &str) -> Outcome<()> {
        self.prune(name)
    }

    fn read(&self, key: &str) -> Outcome<Option<Download>> {
        let mut folders = Folders::new(&self.root)?;
        let Some((folder, name)) = folders.find(key)? else { return Ok(None) };
        // Without O_NONBLOCK, opening a named pipe would wait for ever.
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let file: File = match openat(folder, name, flags, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(None),
            Err(Errno::ELOOP) => return Err(Fault(NOT_A_FILE.into())),
            opened => opened?.into(),
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Fault(NOT_A_FILE.into()));
        }
        let mode = Some(metadata.permissions().mode() & 0o666);
        let details = Details { size: metadata.len(), traits: Traits { mode, ..Traits::default() } };
        Ok(Some(Download { details, content: Box::new(file) }))
    }

    fn write(&self, key: &str, details: &Details) -> Outcome<Box<dyn Upload + '_>> {
        Ok(Box::new(LocalUpload::start(&mut Folders::new(&self.root)?, key, details.traits.mode)?))
    }

    /// One call for many files, where a sync of each would take a hundred times as long.
    fn flush(&self) -> Outcome<()> {
        #[cfg(target_os = "linux")]
        nix::unistd::syncfs(File::open(&self.root)?)?;
        #[cfg(not(target_os = "linux"))]
        nix::unistd::sync();
        Ok(())
    }
}

fn stat(folder: &OwnedFd, name: &str) -> Outcome<Option<FileStat>> {
    match fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => Ok(None),
        found => Ok(Some(found?)),
    }
}

/// An upload can bring a modification time that is still to come. The inode's own time is always the clock's.
fn written_at(path: &Path, modified: DateTime<Utc>) -> DateTime<Utc> {
    let inode = (modified > Utc::now()).then(|| path.symlink_metadata().ok()).flatten();
    inode.and_then(|inode| DateTime::from_timestamp(inode.ctime(), inode.ctime_nsec() as u32)).unwrap_or(modified)
}

fn is(kind: SFlag, stat: &FileStat) -> bool {
    SFlag::from_bits_truncate(stat.st_mode) & SFlag::S_IFMT == kind
}

fn delete_one(folders: &mut Folders, key: &str) -> Outcome<()> {
    if let Some((folder, name)) = folders.find(key)? {
        match unlinkat(folder, name, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::ENOENT) if key::is_reserved(key) => return upload::remove(folder, &partial_name(name)),
            Err(Errno::ENOENT) => {}
            unlinked => return Ok(unlinked?),
        }
    }
    // A listing spells such a name with this character, and the file is still there.
    if key.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Fault("the file's name is not UTF-8; remove it by hand, and dismiss this".into()));
    }
    Ok(())
}

fn link_one(from: &mut Folders, to: &mut Folders, transfer: &Transfer) -> Outcome<Option<Copied>> {
    let Some((folder, name)) = from.find(&transfer.from)? else { return Ok(Some(Copied::Missing)) };
    let Some(original) = stat(folder, name)? else { return Ok(Some(Copied::Missing)) };
    // With a second name, something could still write to it.
    if !transfer.may_link || !is(SFlag::S_IFREG, &original) || original.st_nlink > 1 {
        return Ok(None);
    }
    let (target, target_name) = to.make(&transfer.to)?;
    let whole = Copied::Whole { bytes: original.st_size as u64, older: 0 };
    Ok(linkat(folder, name, target, target_name, AtFlags::empty()).ok().map(|()| whole))
}
