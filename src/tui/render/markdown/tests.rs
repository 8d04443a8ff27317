use proptest::prelude::*;

use super::*;
use crate::testing::seeded;
use crate::tui::render::Row;

fn picture(pieces: &mut [Piece], width: u16) -> Vec<Row> {
    let look = Look::for_test();
    pieces.iter_mut().flat_map(|piece| piece.rows(width, &look).to_vec()).collect()
}

fn shown(source: &str, width: u16) -> String {
    let rows = picture(&mut pieces(source, &Look::for_test()), width);
    rows.iter().map(|row| row.to_string().trim_end().to_owned() + "\n").collect()
}

#[test]
fn blocks_nest_hang_and_fit() {
    insta::assert_snapshot!(shown(include_str!("sample.md"), 40));
}

#[test]
fn text_that_only_looks_like_markup_survives() {
    for text in ["Vec<T> costs $5 or $HOME/$USER", "<T>", "a --- b", ": x", "[1]: http://a.example"]
    {
        assert_eq!(shown(text, 40).trim_end(), text);
    }
    assert_eq!(
        shown("- [TODO]: fix\n\n[1]: a\n```\nx[1]: y\n```", 40),
        "• [TODO]: fix\n\n[1]: a\n\n  x[1]: y\n"
    );
    assert_eq!(shown("---\na: 1\n\n---\n", 10), "──────────\n\na: 1\n\n──────────\n");
    assert_eq!(shown("\\* a &#27;[2Jb\x1b[2J", 40), "* a [2Jb\n");
}

#[test]
fn typescript_and_toml_are_highlighted() {
    let look = Look::for_test();
    for (language, code) in [("ts", "const a: string = \"x\";"), ("toml", "a = \"x\"")] {
        let rows = picture(&mut pieces(&format!("```{language}\n{code}\n```"), &look), 40);
        let string = rows[0].spans.iter().find(|span| span.content == "\"x\"").unwrap();
        assert_eq!(string.style, look.theme[Role::String]);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_chunking_ends_in_the_same_picture(
        source in "(\n|\n\n|```|```json\n|- |  |    |1\\. |2|> |#|\\|a\\|b\\||\\|-\\|-\\||---|\\*\\*|\\[a\\]: |`|word|\"|日|<p>|\t|\r|\x1b\\[1m){0,40}",
        size in 1..7usize,
    ) {
        let look = Look::for_test();
        let mut document = Document::default();
        let mut streamed = Vec::new();
        for chunk in source.chars().collect::<Vec<_>>().chunks(size) {
            document.push(&chunk.iter().collect::<String>());
            document.update(&mut streamed, &look);
            picture(&mut streamed, 20);
        }
        prop_assert_eq!(picture(&mut streamed, 20), picture(&mut pieces(&source, &look), 20));
    }
}
