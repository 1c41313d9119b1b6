//! Text tables: one row a line, with cells apart by a separator or by white space.

use std::io::Read;
use std::ops::Range;

use super::{Fault, Input, number};

/// How many lines of titles and comments may come before the first row.
const PREAMBLE_LINES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Separator {
    Byte(u8),
    Blanks,
}

pub(crate) struct Row {
    pub(crate) line: u64,
    /// Trimmed, and without the empty cells that a spreadsheet pads a row with.
    pub(crate) cells: Vec<String>,
}

impl Row {
    pub(crate) fn text(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub(crate) fn whole(&self, column: usize, name: &str) -> Result<u64, String> {
        number::whole(name, self.text(column))
    }

    pub(crate) fn real(&self, column: usize, name: &str) -> Result<f64, String> {
        number::real(name, self.text(column))
    }

    /// A spreadsheet's row of sums would pass for one enormous job or node.
    pub(crate) fn refuse_total(&self) -> Result<(), Fault> {
        let is_total = |cell: &String| {
            let word = cell.trim_end_matches(':');
            ["total", "totals", "subtotal", "grand total", "sum"]
                .iter()
                .any(|total| total.eq_ignore_ascii_case(word))
        };
        match self.cells.iter().any(is_total) {
            true => Err(Fault::Empty("this is a row of totals".into())),
            false => Ok(()),
        }
    }

    pub(crate) fn has_digits(&self) -> bool {
        self.cells.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()))
    }

    /// Whether every cell from `first` on is made of digits and their punctuation.
    pub(crate) fn is_numeric_from(&self, first: usize) -> bool {
        self.is_numeric(first..self.cells.len())
    }

    pub(crate) fn is_numeric(&self, columns: Range<usize>) -> bool {
        columns.map(|column| self.text(column)).all(|cell| {
            cell.contains(|c: char| c.is_ascii_digit())
                && cell.chars().all(|c| {
                    c.is_ascii_digit() || "+-−.()eE".contains(c) || number::GROUPERS.contains(&c)
                })
        })
    }

    /// Titles may come before a header. A row of figures there has no columns to be read by.
    pub(crate) fn before_header(&self) -> Option<Fault> {
        let figures = self.cells.iter().filter(|cell| cell.parse::<u64>().is_ok()).count();
        (figures > 2).then(|| Fault::Bad("this row comes before the header".into()))
    }
}

/// A row of column names, matched whatever their case, spacing and order.
pub(crate) struct Header {
    pub(crate) line: u64,
    names: Vec<String>,
}

impl Header {
    /// The row as a header, if it has all of `names`.
    pub(crate) fn with(row: &Row, names: &[&str]) -> Option<Self> {
        let plain = |cell: &String| cell.to_lowercase().replace([' ', '-'], "_");
        let header = Self { line: row.line, names: row.cells.iter().map(plain).collect() };
        names.iter().all(|name| header.column(name).is_some()).then_some(header)
    }

    /// For names that are one word, though somebody may have typed `Alloc TRES`.
    pub(crate) fn without_gaps(mut self) -> Self {
        self.names.iter_mut().for_each(|name| name.retain(|letter| letter != '_'));
        self
    }

    pub(crate) fn require(&self, names: &[&str]) -> Result<(), String> {
        for name in names {
            match self.names.iter().filter(|known| known == name).count() {
                1 => {}
                0 => return Err(format!("line {}: the header has no column {name}", self.line)),
                _ => return Err(format!("line {}: the header names {name} twice", self.line)),
            }
        }
        Ok(())
    }

    /// Refuses a row with more cells than there are columns: its values would be misplaced.
    pub(crate) fn check_width(&self, row: &Row) -> Result<(), String> {
        if row.cells.len() > self.names.len() {
            return Err(format!("{} cells under {} columns", row.cells.len(), self.names.len()));
        }
        Ok(())
    }

    /// The row's cell in the named column; empty if there is no such column.
    pub(crate) fn text<'a>(&self, row: &'a Row, name: &str) -> &'a str {
        self.column(name).map_or("", |column| row.text(column))
    }

    pub(crate) fn whole(&self, row: &Row, name: &str) -> Result<u64, String> {
        number::whole(name, self.text(row, name))
    }

    pub(crate) fn optional_whole(&self, row: &Row, name: &str) -> Result<Option<u64>, String> {
        (!self.text(row, name).is_empty()).then(|| self.whole(row, name)).transpose()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known == name)
    }
}

/// Calls `visit` with each row that is not blank, until it returns an error.
pub(crate) fn for_each_row(
    input: Input,
    separator: Separator,
    mut visit: impl FnMut(&Row) -> Result<(), String>,
) -> Result<(), String> {
    rows(input.stream, separator).try_for_each(|row| visit(&row?))
}

pub(super) fn find<T>(head: &str, recognise: impl Fn(&Row) -> Option<T>) -> Option<(Separator, T)> {
    let separators = (*b"\t;,|").map(Separator::Byte).into_iter().chain([Separator::Blanks]);
    separators
        .filter_map(|separator| {
            let mut rows = rows(head.as_bytes(), separator).take(PREAMBLE_LINES).flatten();
            rows.find_map(|row| Some((row.line, separator, recognise(&row)?)))
        })
        .min_by_key(|(line, ..)| *line)
        .map(|(_, separator, found)| (separator, found))
}

fn rows(text: impl Read, separator: Separator) -> impl Iterator<Item = Result<Row, String>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true);
    match separator {
        // Slurm quotes nothing, and a job's name may hold a quote.
        Separator::Byte(b'|') => builder.delimiter(b'|').quoting(false),
        Separator::Byte(byte) => builder.delimiter(byte),
        Separator::Blanks => builder.delimiter(b'\t').quoting(false),
    };
    // With a line feed after every row, the last too, the reader stands one line past each.
    let mut reader = builder.from_reader(text.chain(&b"\n"[..]));
    let mut record = csv::ByteRecord::new();
    std::iter::from_fn(move || {
        loop {
            match reader.read_byte_record(&mut record) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error.to_string())),
            }
            let inner_lines =
                record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
            let line = reader.position().line().saturating_sub(1 + inner_lines).max(1);
            if inner_lines > 0 {
                return Some(Err(format!("a quote near line {line} is not closed on its line")));
            }
            let cells = cells(&record, separator);
            if !cells.is_empty() {
                return Some(Ok(Row { line, cells }));
            }
        }
    })
}

fn cells(record: &csv::ByteRecord, separator: Separator) -> Vec<String> {
    let mut cells = Vec::with_capacity(record.len());
    for field in record.iter().map(String::from_utf8_lossy) {
        match separator {
            Separator::Byte(_) => cells.push(field.trim().trim_matches('"').to_owned()),
            Separator::Blanks => cells.extend(field.split_whitespace().map(str::to_owned)),
        }
    }
    while cells.last().is_some_and(String::is_empty) {
        cells.pop();
    }
    cells
}
