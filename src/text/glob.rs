//! Compiles globs that come from outside. `globset` panics on one whose regex is too large or too
//! deeply nested, so the limits are checked first.

use anyhow::{Result, ensure};
use globset::{GlobBuilder, GlobMatcher};

const MAX_BYTES: usize = 4000;
const MAX_BRACES: usize = 50;

pub fn compile(builder: &GlobBuilder) -> Result<GlobMatcher> {
    let glob = builder.build()?;
    ensure!(
        glob.glob().len() <= MAX_BYTES && glob.glob().matches('{').count() <= MAX_BRACES,
        "it has over {MAX_BYTES} bytes or {MAX_BRACES} braces"
    );
    Ok(glob.compile_matcher())
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(40))]

    #[test]
    fn a_glob_matches_or_is_refused_for_its_size(
        depth in 0..100_usize,
        level in r"\{x,(\*\*/)?\*?\*?(\[!é\])?",
    ) {
        let pattern = format!("{}x{}", level.repeat(depth), "}".repeat(depth));
        let matches = compile(&GlobBuilder::new(&pattern)).map(|glob| glob.is_match("x"));
        assert_eq!(matches.ok(), (depth <= MAX_BRACES).then_some(true));
    }
}
