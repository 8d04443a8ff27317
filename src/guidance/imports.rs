//! Finds the files that a source file imports. A small model blames the file that it was shown
//! sooner than it opens another.

use std::path::{Path, PathBuf};

const MAX_NAMES: usize = 50;
const OPENINGS: [&str; 6] = ["import ", "from ", "#include \"", "mod ", "pub mod ", "source "];

/// The files that `text`, which is at `path`, imports from its own folder or from `cwd`. The paths
/// are free of symlinks.
pub fn imported_files(path: &Path, text: &str, cwd: &Path) -> Vec<PathBuf> {
    let is_import = |line: &&str| {
        OPENINGS.iter().any(|opening| line.starts_with(opening)) || line.contains("require(")
    };
    let is_in_name = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    let names = text.lines().filter(is_import).flat_map(|line| line.split(|c| !is_in_name(c)));
    let extension = path.extension().unwrap_or_default();
    let find = |name: &str| {
        let module = name.trim_start_matches('.').replace('.', "/");
        let spellings = [
            Path::new(name).with_extension(extension),
            Path::new(module.trim_start_matches('/')).with_extension(extension),
        ];
        let header = if name.ends_with(".h") { Some(PathBuf::from(name)) } else { None };
        let folders = [path.parent()?, cwd];
        let spellings = header.into_iter().chain(spellings);
        let candidates = spellings.flat_map(|name| folders.map(|folder| folder.join(&name)));
        candidates.filter_map(|file| file.canonicalize().ok()).find(|file| file.is_file())
    };
    names.filter(|name| !name.is_empty()).take(MAX_NAMES).filter_map(find).collect()
}
