//! What can be assumed of a model that is newer than the catalog.

use crate::config::ModelFacts;

/// A longer number in an id is a date.
const MAX_VERSION_DIGITS: usize = 3;

/// The words of an id, which name its family, and its numbers, which are its version.
fn split(id: &str) -> (Vec<&str>, Vec<u32>) {
    let words = id.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let numbers = id.split(|c: char| !c.is_ascii_digit());
    let numbers = numbers.take_while(|number| number.len() <= MAX_VERSION_DIGITS);
    (words.collect(), numbers.filter_map(|number| number.parse().ok()).collect())
}

/// What `id` inherits from the latest of the `known` models that came before it in its family.
/// Prices change from one version to the next, so that is never the price.
pub fn inherited(id: &str, known: &[ModelFacts]) -> Option<ModelFacts> {
    let (family, version) = split(id);
    let is_earlier = |model: &&ModelFacts| {
        let (its_family, its_version) = split(&model.id);
        its_family == family && its_version < version
    };
    let latest = known.iter().filter(is_earlier).max_by_key(|model| split(&model.id).1)?;
    // The family's window ends where its price goes up.
    let long = latest.price.as_ref().and_then(|price| price.long.as_ref());
    let price_step = long.and_then(|long| long.above.try_into().ok());
    Some(ModelFacts {
        context_window: price_step.or(latest.context_window),
        reasoning: latest.reasoning.filter(|reasons| *reasons),
        thinks_unasked: latest.thinks_unasked,
        adapter: latest.adapter,
        ..ModelFacts::default()
    })
}

/// Whether `id` is GPT-5 or later, under any provider's prefix.
pub fn is_recent_gpt(id: &str) -> bool {
    let version = id.to_lowercase().split_once("gpt-").and_then(|(_, rest)| {
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    });
    // Azure writes GPT-3.5 as `gpt-35`.
    version.is_some_and(|major| (5..35).contains(&major))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::provider::select::catalog;

    #[test]
    fn a_newer_model_takes_its_familys_window_and_no_price() {
        for (provider, id, window) in [
            ("openai", "gpt-7-sol", Some(272_000)),
            ("anthropic", "claude-opus-9-20280101", Some(1_000_000)),
            ("anthropic", "claude-haiku-4-6", Some(200_000)),
            ("anthropic", "claude-opus-3", None),
            ("zai", "glm-9.1", Some(1_000_000)),
            ("openai", "coder-9", None),
        ] {
            let known = catalog::find(&Settings::default(), provider).unwrap().packaged_models();
            let facts = inherited(id, &known).unwrap_or_default();
            assert_eq!((facts.context_window.map(u64::from), facts.price), (window, None), "{id}");
        }
    }

    #[test]
    fn a_recent_gpt_is_known_at_any_provider() {
        assert!(["gpt-5", "openai/gpt-6.2-sol", "openai.GPT-5.4"].into_iter().all(is_recent_gpt));
        assert!(!["gpt-4o", "openai/gpt-oss-120b", "gpt-35-turbo"].into_iter().any(is_recent_gpt));
    }
}
