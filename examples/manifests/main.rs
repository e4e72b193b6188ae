//! Regenerates the CRD files, the bundle, the catalog and parts of the chart:
//! `cargo run --example manifests`.

mod chart;
mod generate;
mod olm;

use std::{fs, path::Path, process::ExitCode};

use generate::{Files, Result};

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    regenerate(root).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn regenerate(root: &Path) -> Result<()> {
    // First, because the base that the bundle is made from includes the CRD.
    write(root, &generate::crds()?)?;
    let base = generate::kustomize(Path::new("kubectl"), &root.join("deploy/base"))?;
    let mut files = olm::files(root, &base)?;
    files.extend(chart::files(root, &base)?);
    for path in generate::leftovers(root, &files)? {
        fs::remove_file(root.join(&path))?;
        println!("removed {path}");
    }
    write(root, &files)
}

fn write(root: &Path, files: &Files) -> Result<()> {
    for name in generate::outdated(root, files) {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(path, &files[name])?;
        println!("wrote {name}");
    }
    Ok(())
}
