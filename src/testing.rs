//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore others.
pub fn seeded(cases: u32) -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    config
}

/// A project with default settings, in a home folder that is removed when this is dropped.
pub struct TestProject {
    pub config: crate::config::Config,
    _home: tempfile::TempDir,
}

impl TestProject {
    pub fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let home = temporary.path().canonicalize().unwrap();
        let project = home.join("project");
        std::fs::create_dir(&project).unwrap();
        let folders = crate::host::Folders {
            cwd: project.clone(),
            roots: vec![project.clone()],
            former_project: None,
            project,
            settings: home.join(".agent"),
            data: home.join(".agent"),
            home: Some(home),
        };
        Self { config: crate::config::Config::bare(folders, Default::default()), _home: temporary }
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.config.folders.project.join(name)
    }
}
