//! Colours by role. The default uses the terminal's own palette, so it reads on dark and light
//! alike. Only the changed lines of a diff have a background, and they bring their own text colours.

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
    /// The 16 named colours.
    Basic,
    Indexed,
    True,
}

impl Palette {
    pub fn detect() -> Self {
        match variable("COLORTERM").as_deref() {
            _ if variable("NO_COLOR").is_some() => Self::None,
            Some("truecolor" | "24bit") => Self::True,
            _ if variable("TERM").is_some_and(|term| has_few_colours(&term)) => Self::Basic,
            _ => Self::Indexed,
        }
    }
}

fn has_few_colours(term: &str) -> bool {
    let family = term.trim_end_matches("-16color").trim_end_matches("-color");
    ["xterm", "screen", "tmux", "rxvt", "linux", "ansi"].contains(&family)
        || family.starts_with("vt")
}

/// The terminal's background.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Shade {
    #[default]
    Dark,
    Light,
}

/// The colours of a changed line.
#[derive(Debug, Clone, Copy)]
pub struct Tint {
    pub line: Color,
    /// The background of the words that differ.
    pub word: Color,
    shade: Shade,
}

impl Tint {
    /// Puts `style` on the tint. The terminal's named colours were not chosen for that background,
    /// so they give way to ones that were.
    pub fn under(self, style: Style) -> Style {
        let (on_dark, on_light) = match style.fg {
            None if style.add_modifier.contains(Modifier::DIM) => (250, 240),
            None => (255, 234),
            Some(Color::Red) => (216, 124),
            Some(Color::Green) => (157, 22),
            Some(Color::Magenta) => (219, 90),
            Some(Color::Cyan) => (123, 24),
            Some(_) => return style.bg(self.line),
        };
        let index = if self.shade == Shade::Dark { on_dark } else { on_light };
        style.remove_modifier(Modifier::DIM).fg(Color::Indexed(index)).bg(self.line)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Theme {
    styles: [Style; Role::COUNT],
    palette: Palette,
}

impl Index<Role> for Theme {
    type Output = Style;

    fn index(&self, role: Role) -> &Style {
        &self.styles[role as usize]
    }
}

impl Theme {
    pub fn built_in(palette: Palette) -> Self {
        let styles = std::array::from_fn(|n| {
            let (coloured, mono) = <Role as VariantArray>::VARIANTS[n].built_in();
            let words = if palette == Palette::None { mono } else { coloured };
            style(words, palette).unwrap_or_default()
        });
        Self { styles, palette }
    }

    /// The colours of an added or a removed line. There are none without 256 colours, or where the
    /// user has given `role` a style of their own.
    pub fn tint(&self, role: Role, shade: Shade) -> Option<Tint> {
        let is_built_in = style(role.built_in().0, self.palette).ok()? == self[role];
        let (rgb, indexed) = match (role, shade) {
            (Role::Added, Shade::Dark) => ([0x12381f, 0x1f6b38], [22, 28]),
            (Role::Added, Shade::Light) => ([0xdcf8e1, 0xa3e6b1], [194, 157]),
            (_, Shade::Dark) => ([0x461a1e, 0x862c33], [52, 88]),
            (_, Shade::Light) => ([0xffe6e4, 0xffb9b5], [224, 217]),
        };
        let [line, word] = match self.palette {
            Palette::True if is_built_in => rgb.map(Color::from_u32),
            Palette::Indexed if is_built_in => indexed.map(Color::Indexed),
            _ => return None,
        };
        Some(Tint { line, word, shade })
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
                theme.styles[role as usize] = style;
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
