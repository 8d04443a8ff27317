//! A scrollable list of cells. The place is "the end" or a row of a piece of a cell, never a count
//! of rows from the top, so only what is in view is ever laid out.

use std::ops::Range;

use ratatui::layout::{Position, Size};

use super::cell::Cell;
use crate::tui::render::{Look, Piece, Row};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Place {
    cell: usize,
    piece: usize,
    row: usize,
}

/// A place in the text. Unlike a [`Place`], it stays where it is when the width changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    cell: usize,
    piece: usize,
    offset: usize,
}

impl Point {
    /// The line or the paragraph that it is in.
    pub fn whole_piece(self) -> Range<Self> {
        Self { offset: 0, ..self }..Self { offset: usize::MAX, ..self }
    }
}

/// The bytes of a piece that lie in `text`, if any do.
fn part_of(text: &Range<Point>, cell: usize, piece: usize) -> Option<Range<usize>> {
    let start = text.start.max(Point { cell, piece, offset: 0 });
    let end = text.end.min(Point { cell, piece, offset: usize::MAX });
    if start <= end { Some(start.offset..end.offset) } else { None }
}

/// Part of a row in view.
#[derive(Debug)]
pub struct Stretch {
    pub row: usize,
    pub columns: Range<usize>,
}

/// The transcript's cells, and which part of them is in view.
#[derive(Debug, Default)]
pub struct Viewport {
    pub cells: Vec<Cell>,
    /// The top row in view, or `None` to follow the end.
    pin: Option<Place>,
    /// The size at which the viewport was last drawn.
    size: Size,
    /// The rows that were last drawn.
    shown: Vec<Place>,
}

impl Viewport {
    /// Starts at the top.
    pub fn of(cell: Cell) -> Self {
        Self { cells: vec![cell], pin: Some(Place::default()), ..Self::default() }
    }

    /// Whether there is more below what was last drawn.
    pub fn is_pinned(&self) -> bool {
        self.pin.is_some()
    }

    /// Whether the first row was among those last drawn.
    pub fn shows_start(&self) -> bool {
        self.shown.first().is_none_or(|top| *top == Place::default())
    }

    pub fn show_from(&mut self, cell: usize) {
        self.pin = Some(Place { cell, ..Place::default() });
    }

    pub fn show_end(&mut self) {
        self.pin = None;
    }

    /// Puts `place` a little below the top.
    pub fn show(&mut self, place: Place, look: &Look) {
        self.pin = Some(self.back(place, usize::from(self.size.height / 3), look));
    }

    pub fn page(&self) -> isize {
        self.size.height.saturating_sub(2).max(1) as isize
    }

    pub fn scroll(&mut self, rows: isize, look: &Look) {
        let top = self.pin.unwrap_or_else(|| self.last_top(look));
        self.pin = match usize::try_from(rows) {
            Ok(rows) => (0..rows).try_fold(top, |place, _| self.after(place, look)),
            Err(_) => Some(self.back(top, rows.unsigned_abs(), look)),
        };
    }

    /// The rows in view: fewer than the height only if there are no more.
    pub fn rows(&mut self, size: Size, look: &Look) -> Vec<Row> {
        if let Some(pin) = &mut self.pin {
            pin.row = pin.row * usize::from(self.size.width) / usize::from(size.width.max(1));
        }
        self.size = size;
        if let Some(pin) = self.pin {
            let (rows, has_more) = self.rows_from(pin, look);
            if has_more {
                return rows;
            }
            self.pin = None;
        }
        let top = self.last_top(look);
        self.rows_from(top, look).0
    }

    /// The places that have `needle`, which is in lower case, from the end backwards. Cells that
    /// hide it are opened.
    pub fn find(&mut self, needle: &str, look: &Look) -> Vec<Place> {
        const MAX_MATCHES: usize = 200;
        let mut found = Vec::new();
        for cell in (0..self.cells.len()).rev() {
            if found.len() >= MAX_MATCHES || !self.cells[cell].reveal(needle, look) {
                continue;
            }
            for (piece, content) in self.cells[cell].pieces(look).iter_mut().enumerate().rev() {
                if found.len() < MAX_MATCHES && content.contains(needle) {
                    let mut rows = content.rows(self.size.width, look).iter();
                    let row = rows.position(|row| row.to_string().to_lowercase().contains(needle));
                    found.push(Place { cell, piece, row: row.unwrap_or(0) });
                }
            }
        }
        found
    }

    pub fn height(&self) -> u16 {
        self.size.height
    }

    /// The character that was drawn at `at`. Below the last row, it is the end of that row.
    pub fn character_at(&mut self, at: Position, look: &Look) -> Option<Range<Point>> {
        let (Place { cell, piece, row }, column) = match self.shown.get(usize::from(at.y)) {
            Some(place) => (*place, at.x.into()),
            None => (*self.shown.last()?, usize::MAX),
        };
        let bytes = self.pieces(cell, look).get(piece)?.character_at(row, column)?;
        Some(Point { cell, piece, offset: bytes.start }..Point { cell, piece, offset: bytes.end })
    }

    pub fn word_at(&mut self, point: Point, look: &Look) -> Option<Range<Point>> {
        let bytes = self.pieces(point.cell, look).get(point.piece)?.word_at(point.offset)?;
        Some(Point { offset: bytes.start, ..point }..Point { offset: bytes.end, ..point })
    }

    /// The source of `text`, without margins or wrapping.
    pub fn copy(&mut self, text: &Range<Point>, look: &Look) -> String {
        let width = self.size.width;
        let mut lines = Vec::new();
        for cell in text.start.cell..=text.end.cell {
            for (index, piece) in self.pieces(cell, look).iter_mut().enumerate() {
                if let Some(bytes) = part_of(text, cell, index) {
                    piece.rows(width, look);
                    lines.push(piece.copy(&bytes));
                }
            }
        }
        lines.join("\n")
    }

    /// Where `text` is in view.
    pub fn stretches_of(&mut self, text: &Range<Point>, look: &Look) -> Vec<Stretch> {
        let stretch = |row| {
            let place: Place = self.shown[row];
            let bytes = part_of(text, place.cell, place.piece)?;
            let piece = self.cells.get_mut(place.cell)?.pieces(look).get(place.piece)?;
            Some(Stretch { row, columns: piece.columns(place.row, &bytes)? })
        };
        (0..self.shown.len()).filter_map(stretch).collect()
    }

    /// The links in view, each with its address.
    pub fn links(&mut self, look: &Look) -> Vec<(Stretch, String)> {
        let mut links = Vec::new();
        for (row, place) in self.shown.iter().enumerate() {
            let piece = self.cells[place.cell].pieces(look).get_mut(place.piece);
            let found = piece.map(|piece| piece.links(place.row, look)).unwrap_or_default();
            links.extend(found.into_iter().map(|(columns, url)| (Stretch { row, columns }, url)));
        }
        links
    }

    fn rows_from(&mut self, top: Place, look: &Look) -> (Vec<Row>, bool) {
        let mut rows = Vec::new();
        self.shown.clear();
        let mut next = self.settle(top, look);
        while let Some(place) = next
            && rows.len() < self.size.height.into()
        {
            rows.extend(self.piece_rows(place, look).get(place.row).cloned());
            self.shown.push(place);
            next = self.after(place, look);
        }
        (rows, next.is_some())
    }

    fn pieces(&mut self, cell: usize, look: &Look) -> &mut [Piece] {
        self.cells.get_mut(cell).map_or(&mut [], |cell| cell.pieces(look))
    }

    fn piece_rows(&mut self, place: Place, look: &Look) -> &[Row] {
        let width = self.size.width;
        let piece = self.pieces(place.cell, look).get_mut(place.piece);
        piece.map_or(&[], |piece| piece.rows(width, look))
    }

    fn last_top(&mut self, look: &Look) -> Place {
        let end = Place { cell: self.cells.len(), ..Place::default() };
        self.back(end, self.size.height.into(), look)
    }

    /// The first real row at or after `place`, whose cell may have shrunk since.
    fn settle(&mut self, mut place: Place, look: &Look) -> Option<Place> {
        while place.row >= self.piece_rows(place, look).len() {
            self.cells.get(place.cell)?;
            place = match place.piece + 1 {
                piece if piece < self.pieces(place.cell, look).len() => {
                    Place { piece, row: 0, ..place }
                }
                _ => Place { cell: place.cell + 1, ..Place::default() },
            };
        }
        Some(place)
    }

    fn after(&mut self, place: Place, look: &Look) -> Option<Place> {
        self.settle(Place { row: place.row + 1, ..place }, look)
    }

    /// Stops at the top.
    fn back(&mut self, mut place: Place, mut rows: usize, look: &Look) -> Place {
        while rows > place.row {
            rows -= place.row;
            while place.piece == 0 {
                let Some(cell) = place.cell.checked_sub(1) else { return Place::default() };
                place.cell = cell;
                place.piece = self.pieces(cell, look).len();
            }
            place.piece -= 1;
            place.row = self.piece_rows(place, look).len();
        }
        Place { row: place.row - rows, ..place }
    }
}
