//! Which files the arguments name, and their text.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Error, LIMIT_BYTES};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Instructions to kustomize, which need have no kind.
const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

/// The files of `inputs` in order, with directories opened.
pub(super) fn list(inputs: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for input in inputs {
        if input.is_dir() {
            let before = files.len();
            collect(input, &mut HashSet::new(), &mut files)?;
            if files.len() == before {
                return Err(Error::EmptyDirectory { file: label(input) });
            }
        } else {
            files.push(input.clone());
        }
    }
    let mut stated = 0;
    for file in &files {
        stated += fs::metadata(file).map_or(0, |metadata| metadata.len());
        if stated > LIMIT_BYTES {
            return Err(Error::TooLarge { file: label(file) });
        }
    }
    Ok(files)
}

/// `visited` keeps a link to a parent from being followed for ever.
fn collect(
    directory: &Path,
    visited: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<(), Error> {
    let failed = |cause| Error::Read { file: label(directory), cause };
    if !visited.insert(directory.canonicalize().map_err(failed)?) {
        return Ok(());
    }
    let entries = fs::read_dir(directory).map_err(failed)?;
    let mut entries: Vec<_> = entries.collect::<Result<_, _>>().map_err(failed)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name());
        if name.as_encoded_bytes().starts_with(b".") || KUSTOMIZATIONS.iter().any(|it| name == *it)
        {
            continue;
        }
        let extension = path.extension().unwrap_or_default();
        // A broken link with no extension probably stood for a directory, whose loss must show.
        if path.is_dir() || (extension.is_empty() && !path.exists()) {
            collect(&path, visited, files)?;
        } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            files.push(path);
        }
    }
    Ok(())
}

pub(super) fn load(file: &Path, budget: &mut u64) -> Result<String, Error> {
    let failed = |cause| Error::Read { file: label(file), cause };
    let source: Box<dyn Read> = if file == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(fs::File::open(file).map_err(failed)?)
    };
    let mut source = source.take(*budget + 1);
    let mut text = String::new();
    let read = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(&mut source)
        .read_to_string(&mut text);
    *budget = source.limit().checked_sub(1).ok_or_else(|| Error::TooLarge { file: label(file) })?;
    read.map_err(failed)?;
    Ok(text)
}

pub(super) fn label(file: &Path) -> String {
    if file == Path::new("-") { "standard input".to_owned() } else { file.display().to_string() }
}
