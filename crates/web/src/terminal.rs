//! A program's output as a terminal would show it: in colour, with progress bars in their last state, and no other escapes.

use anstyle_parse::{Params, Parser, Perform};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Style {
    /// Of the eight basic colours, which the style sheet keeps readable.
    colour: Option<u16>,
    is_bold: bool,
    /// On a background of its own.
    is_marked: bool,
}

pub(crate) type Spans = Vec<(Style, String)>;

impl Style {
    pub(crate) fn is_plain(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn classes(self) -> String {
        let colour = self.colour.map_or(String::new(), |colour| format!("c{colour}"));
        colour + if self.is_bold { " b" } else { "" } + if self.is_marked { " m" } else { "" }
    }
}

#[derive(Default)]
pub(crate) struct Terminal {
    parser: Parser,
    screen: Screen,
}

#[derive(Default)]
struct Screen {
    style: Style,
    characters: Vec<(Style, char)>,
    line_start: usize,
    /// After a carriage return, the next character begins the line anew.
    has_returned: bool,
}

impl Terminal {
    /// The colour carries over to the next call.
    pub(crate) fn show(&mut self, bytes: &[u8]) -> Spans {
        String::from_utf8_lossy(bytes)
            .bytes()
            .for_each(|byte| self.parser.advance(&mut self.screen, byte));
        let Screen { characters, style, .. } = std::mem::take(&mut self.screen);
        self.screen.style = style;
        let spans = characters.chunk_by(|one, other| one.0 == other.0);
        spans
            .map(|span| (span[0].0, span.iter().map(|&(_, character)| character).collect()))
            .collect()
    }
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.has_returned) {
            self.characters.truncate(self.line_start);
        }
        self.characters.push((self.style, character));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                self.characters.push((self.style, '\n'));
                (self.line_start, self.has_returned) = (self.characters.len(), false);
            }
            b'\r' => self.has_returned = true,
            b'\t' => self.print('\t'),
            0x08 if self.characters.len() > self.line_start => _ = self.characters.pop(),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        if action != b'm' || !intermediates.is_empty() {
            return;
        }
        let (style, mut codes) = (&mut self.style, params.iter().flatten().copied());
        while let Some(code) = codes.next() {
            match code {
                0 => *style = Style::default(),
                1 | 22 => style.is_bold = code == 1,
                30..=37 | 90..=97 => style.colour = Some(code % 10),
                38 => style.colour = nearest_colour(&mut codes),
                39 => style.colour = None,
                7 | 40..=47 | 100..=107 => style.is_marked = true,
                48 => style.is_marked = nearest_colour(&mut codes).is_some(),
                27 | 49 => style.is_marked = false,
                _ => {}
            }
        }
    }
}

/// Reads one of 256 colours, or red, green and blue.
fn nearest_colour(codes: &mut impl Iterator<Item = u16>) -> Option<u16> {
    let parts = match (codes.next()?, codes.next()?) {
        (5, basic @ ..16) => return Some(basic % 8),
        (5, cube @ ..232) => [(cube - 16) / 36, (cube - 16) / 6 % 6, (cube - 16) % 6],
        (2, red) => [red, codes.next()?, codes.next()?],
        _ => return Some(0),
    };
    let strongest = parts.into_iter().max()?;
    Some((0..3).map(|at| u16::from(parts[at] > strongest / 2) << at).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_are_kept_and_other_escapes_are_not() {
        let shown = |bytes: &[u8]| {
            let spans = Terminal::default().show(bytes).into_iter();
            spans.map(|(style, text)| format!("[{}]{text}", style.classes())).collect::<String>()
        };
        assert_eq!(shown(b"\x1b[1;31mFAIL\x1b[m ok\r\n"), "[c1 b]FAIL[] ok\n");
        assert_eq!(shown(b"a\n10%\r\x1b[K50%\r"), "[]a\n50%");
        assert_eq!(shown(b"\x1b[38;5;46mg\x1b[38;2;0;90;255mb"), "[c2]g[c4]b");
        assert_eq!(shown(b"\x1b]0;title\x07\x1b[2J\xff\xc3\xa9"), "[]\u{fffd}\u{e9}");
    }
}
