//! Tells whether a model is small enough to need help.

/// Models sold as 35B have up to this many weights.
const MAX_SMALL_PARAMETERS: f64 = 36.5e9;
/// Families that are small throughout, and whose names often give no size.
const SMALL_FAMILIES: [&str; 11] = [
    "smollm",
    "tinyllama",
    "gemma",
    "phi-",
    "phi3",
    "phi4",
    "ministral",
    "codestral",
    "glm-4.7-flash",
    "devstral-small",
    "magistral-small",
];

/// `parameters` is the count from the server or the settings, which beats any reading of the name.
pub fn is_small(id: &str, parameters: Option<u64>) -> bool {
    let id = id.to_lowercase();
    let name = id.rsplit('/').next().unwrap_or_default();
    match parameters.map(|count| count as f64).or_else(|| id.rsplit('/').find_map(size_in_name)) {
        Some(count) => count <= MAX_SMALL_PARAMETERS,
        None => SMALL_FAMILIES.iter().any(|family| name.starts_with(family)),
    }
}

/// Reads `7b`, `360m`, `8x7b` and `17b-16e`. In `235b-a22b`, the second figure is only the active part.
fn size_in_name(name: &str) -> Option<f64> {
    // A full stop after the unit starts a format or an extension, as in `8b.q4_k_m.gguf`.
    let name = name.replace("b.", "b-").replace("m.", "m-");
    let words = || name.split(['-', '_', ':', ' ', '@']);
    let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    let size = |word: &str| {
        let (experts, each) = word.split_once('x').unwrap_or(("1", word));
        let billions = each.strip_suffix('b').and_then(number).map(|count| count * 1e9);
        // A lone `1m` is a context window.
        let millions = || number(each.strip_suffix('m')?).filter(|count| *count >= 50.0);
        Some(number(experts)? * billions.or_else(|| Some(millions()? * 1e6))?)
    };
    let experts = words().find_map(|word| number(word.strip_suffix('e')?)).unwrap_or(1.0);
    Some(words().find_map(size)? * experts)
}

#[cfg(test)]
mod tests {
    use super::is_small;

    #[test]
    fn the_name_tells_where_the_server_does_not() {
        let small = "granite-3.3-2b-instruct qwen3:8b Qwen/Qwen3-30B-A3B gpt-oss:20b SmolLM2-360M \
                     gemma3n:e4b phi4 qwen2.5-7b-instruct-1m Llama-3.2-3B.gguf Llama-3.1-8B.Q4_K_M.gguf qwen2.5-coder-7b@q4_k_m /models/Qwen3-8B/model.gguf";
        for name in small.split(' ') {
            assert!(is_small(name, None), "{name}");
        }
        let large = "gpt-oss-120b qwen3-235b-a22b mixtral-8x7b llama-4-scout-17b-16e gpt-4o-mini \
                     claude-sonnet-4-5-1m minimax-m3 llama3.3:70b hunyuan-a13b";
        for name in large.split(' ') {
            assert!(!is_small(name, None), "{name}");
        }
        assert!(
            is_small("mine", Some(3_000_000_000)) && !is_small("mine-3b", Some(70_000_000_000))
        );
    }
}
