//! Colours by role. The default uses only the terminal's own palette and no backgrounds, so it
//! reads on dark and light alike without asking the terminal anything.

use std::collections::BTreeMap;
use std::ops::Index;

use anyhow::{Context, Result, anyhow};
use ratatui::style::{Color, Modifier, Style};
use strum::{EnumCount, EnumString, VariantArray, VariantNames};

use crate::config::{themes, variable};
use crate::host::{Folders, file};
use crate::text::did_you_mean;

#[derive(Debug, Clone, Copy, PartialEq, EnumCount, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Accent,
    Muted,
    Selected,
    Success,
    Warning,
    Error,
    Added,
    Removed,
    Heading,
    Code,
    Link,
    Keyword,
    String,
    Comment,
    Constant,
    Name,
}

impl Role {
    /// Its style in `default` and in `mono`.
    fn built_in(self) -> (&'static str, &'static str) {
        match self {
            Self::Accent | Self::Heading => ("bold cyan", "bold"),
            Self::Muted => ("dim", "dim"),
            Self::Selected => ("reverse", "reverse"),
            Self::Success | Self::String => ("green", ""),
            Self::Warning => ("bold magenta", "bold"),
            Self::Error => ("bold red", "bold"),
            Self::Added => ("green", "bold"),
            Self::Removed => ("red", "dim"),
            Self::Code => ("cyan", "italic"),
            Self::Link => ("underline", "underline"),
            Self::Keyword => ("magenta", "bold"),
            Self::Comment => ("dim italic", "dim"),
            Self::Constant => ("red", ""),
            Self::Name => ("cyan", ""),
        }
    }
}

/// The colours that the terminal can show, or that the user wants.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Palette {
    None,
    Indexed,
    True,
}

impl Palette {
    pub fn detect() -> Self {
        match variable("COLORTERM").as_deref() {
            _ if variable("NO_COLOR").is_some() => Self::None,
            Some("truecolor" | "24bit") => Self::True,
            _ => Self::Indexed,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Theme([Style; Role::COUNT]);

impl Index<Role> for Theme {
    type Output = Style;

    fn index(&self, role: Role) -> &Style {
        &self.0[role as usize]
    }
}

impl Theme {
    pub fn built_in(palette: Palette) -> Self {
        Self(std::array::from_fn(|n| {
            let (coloured, mono) = <Role as VariantArray>::VARIANTS[n].built_in();
            let words = if palette == Palette::None { mono } else { coloured };
            style(words, palette).unwrap_or_default()
        }))
    }

    pub fn load(name: &str, folders: &Folders, palette: Palette) -> Result<Self> {
        match name {
            "default" => return Ok(Self::built_in(palette)),
            "mono" => return Ok(Self::built_in(Palette::None)),
            _ => themes::check(folders, name)?,
        }
        let path = themes::path(folders, name);
        let text = file::read_text(&path)?.unwrap_or_default();
        Self::parse(&text, palette).with_context(|| folders.show_from_home(&path))
    }

    fn parse(text: &str, palette: Palette) -> Result<Self> {
        let mut theme = Self::built_in(palette);
        for (name, words) in toml_edit::de::from_str::<BTreeMap<String, String>>(text)? {
            let role: Role = name.parse().map_err(|_| {
                anyhow!(
                    "`{name}` is no role.{}",
                    did_you_mean(&name, <Role as VariantNames>::VARIANTS.iter().copied())
                )
            })?;
            let style = style(&words, palette).context(name)?;
            if palette != Palette::None {
                theme.0[role as usize] = style;
            }
        }
        Ok(theme)
    }
}

/// Reads words such as `bold #ff8800 on 236`.
fn style(words: &str, palette: Palette) -> Result<Style> {
    let colour = |word: &str| match word.parse() {
        Ok(Color::Rgb(r, g, b)) if palette != Palette::True => Ok(nearest_indexed([r, g, b])),
        Ok(colour) => Ok(colour),
        Err(_) => Err(anyhow!("`{word}` is no colour; use a name, 0 to 255, or #rrggbb.")),
    };
    let mut style = Style::new();
    let mut words = words.split_whitespace();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().unwrap_or_default())?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

/// The closest colour in the 6x6x6 cube, whose levels are 0, 95, 135, 175, 215 and 255.
fn nearest_indexed(rgb: [u8; 3]) -> Color {
    let [r, g, b] = rgb.map(|level| if level < 48 { 0 } else { (level.max(75) - 35) / 40 });
    Color::Indexed(16 + 36 * r + 6 * g + b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_fitted_to_the_palette() {
        let accent = |palette| {
            Theme::parse("accent = 'bold #ff8700 on 236'", palette).unwrap()[Role::Accent]
        };
        let base = Style::new().bold();
        let on_grey = base.bg(Color::Indexed(236));
        assert_eq!(accent(Palette::True), on_grey.fg(Color::Rgb(255, 135, 0)));
        assert_eq!(accent(Palette::Indexed), on_grey.fg(Color::Indexed(208)));
        assert_eq!(accent(Palette::None), base);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text| format!("{:#}", Theme::parse(text, Palette::True).unwrap_err());
        assert_eq!(error("acent = 'red'"), "`acent` is no role. Did you mean `accent`?");
        assert!(error("code = 'rde'").starts_with("code: `rde` is no colour"));
    }
}
