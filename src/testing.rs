//! What unit tests share.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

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

/// JSON whose names and strings are among `words`, so that it reaches the branches of a parser.
pub fn json_of(words: &str) -> impl Strategy<Value = Value> + use<> {
    let word = prop::sample::select(words.split_whitespace().map(String::from).collect::<Vec<_>>());
    let leaf = prop_oneof![
        4 => word.clone().prop_map(Value::from),
        1 => prop_oneof![any::<i64>(), -1..4_i64].prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(6, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((word.clone(), inner), 0..8).prop_map(Value::from_iter),
        ]
    })
}

/// Schemas in which each keyword has the right type, and whose references may form circles.
pub fn schemas() -> impl Strategy<Value = Value> {
    let leaf = prop::sample::select(vec![
        json!({}),
        json!({"type": "string"}),
        json!({"type": ["array", "null"]}),
        json!({"const": "a"}),
        json!({"enum": ["a", 1]}),
        json!({"required": ["a", "b"]}),
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/d"}),
    ]);
    let schema = leaf.prop_recursive(4, 24, 3, |inner| {
        let combiner = prop::sample::select(vec!["anyOf", "oneOf", "allOf"]);
        prop_oneof![
            (combiner, prop::collection::vec(inner.clone(), 1..4))
                .prop_map(|(name, all)| json!({name: all})),
            prop::collection::btree_map("[ab]", inner.clone(), 1..3)
                .prop_map(|all| json!({"properties": all, "required": ["a"]})),
            ("items|not|additionalProperties", inner).prop_map(|(name, one)| json!({name: one})),
        ]
    });
    (schema.clone(), schema).prop_map(|(mut root, defined)| {
        root["$defs"] = json!({"d": defined});
        root
    })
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
