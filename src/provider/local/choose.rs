//! Which file of a repository is a model that Ollama can import.

use anyhow::{Context, Result};
use serde::Deserialize;

/// The usual choice among a repository's GGUF files, best first.
const QUANTISATIONS: [&str; 3] = ["q4_k_m", "q4_0", "q8_0"];
/// An importance matrix is smaller than this, and a model made with one is larger.
const MIN_MODEL_BYTES: u64 = 50_000_000;

#[derive(Debug, Clone, Deserialize)]
pub struct HubFile {
    pub path: String,
    #[serde(default)]
    pub size: u64,
    pub lfs: Option<LargeFile>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct LargeFile {
    /// The SHA-256 of the content.
    pub oid: String,
}

impl HubFile {
    /// Other GGUF files hold a part of a model, a vision projector or an importance matrix.
    fn is_whole_gguf(&self) -> bool {
        let name = self.path.to_lowercase();
        let is_quantised =
            name.split('q').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let is_matrix = name.contains("imatrix") && (!is_quantised || self.size < MIN_MODEL_BYTES);
        name.ends_with(".gguf") && !name.contains("mmproj") && !name.contains("-of-") && !is_matrix
    }

    /// `f16` is no part of `bf16`, nor `q4_k` of `q4_k_m`.
    fn has_tag(&self, tag: &str) -> bool {
        let name = self.path.to_lowercase();
        name.match_indices(tag).any(|(at, _)| {
            let (before, rest) = name.split_at(at);
            let after = rest.strip_prefix(tag).unwrap_or_default();
            !before.ends_with(char::is_alphanumeric)
                && (after.is_empty() || after.starts_with(['-', '.']))
        })
    }
}

/// One GGUF file, with the quantisation `tag` if one is named. Ollama no longer converts
/// safetensors, and runs them only on some computers.
pub fn model_file(all: &[HubFile], tag: Option<&str>) -> Result<HubFile> {
    let ggufs: Vec<_> = all.iter().filter(|file| file.is_whole_gguf()).collect();
    let tagged = |tag: &str| {
        ggufs.iter().copied().filter(|file| file.has_tag(tag)).min_by_key(|file| file.path.len())
    };
    if let Some(tag) = tag {
        let found = tagged(tag).with_context(|| {
            let names: Vec<_> = ggufs.iter().map(|file| file.path.as_str()).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            format!("it has no single-file GGUF for {tag}. Those that it has are: {names}")
        })?;
        return Ok(found.clone());
    }
    let found = QUANTISATIONS.into_iter().find_map(tagged).or(ggufs.first().copied());
    found
        .cloned()
        .context("it has no model in a single GGUF file, and safetensors are not imported")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(names: &[&str], tag: Option<&str>) -> Option<String> {
        let file = |name: &&str| HubFile { path: name.to_string(), size: 1 << 30, lfs: None };
        Some(model_file(&names.iter().map(file).collect::<Vec<_>>(), tag).ok()?.path)
    }

    #[test]
    fn a_tag_names_exactly_one_quantisation() {
        for (tag, other, wanted) in [
            ("f16", "m-BF16.gguf", "m-F16.gguf"),
            ("f16", "mmproj-F16.gguf", "model.f16.gguf"),
            ("q4_0", "m-Q4_0_4_4.gguf", "m-Q4_0.gguf"),
            ("q2_k", "m-Q2_K_L.gguf", "m_q2_k.gguf"),
            ("q3_xs", "m-IQ3_XS.gguf", "m-Q3_XS-imatrix.gguf"),
        ] {
            assert_eq!(pick(&[other, wanted], Some(tag)).unwrap(), wanted);
            assert_eq!(pick(&[other], Some(tag)), None);
        }
    }

    #[test]
    fn an_importance_matrix_is_not_a_model() {
        assert_eq!(pick(&["imatrix_x.gguf", "m-f16.imatrix.gguf"], None), None);
        assert_eq!(pick(&["a-imatrix.gguf", "m-Q6_K.gguf"], None).unwrap(), "m-Q6_K.gguf");
    }
}
