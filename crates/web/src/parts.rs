//! What pages are made of: tables, lists of facts, tiles and notices.

use std::fmt::Display;

use askama::Template;
use warpline_core::{AppRecord, Millis};

use crate::address::link;
use crate::list::Filters;
use crate::words;

#[derive(Default, Template)]
#[template(path = "cell.html")]
pub(crate) struct Cell {
    text: String,
    href: String,
    class: &'static str,
    tooltip: String,
    /// A second, quieter line.
    note: String,
    /// The same, of links or times.
    below: Vec<Cell>,
    /// The moment that the text stands for, and how the browser is to spell it in its own zone.
    time: Option<(Millis, &'static str)>,
    depth: Option<usize>,
    fold: Option<Fold>,
    is_current: bool,
    is_download: bool,
    bar: Option<Bar>,
    button: Option<Button>,
}

/// Percentages of one whole.
struct Bar {
    used: f64,
    guarantee: Option<f64>,
    max: Option<f64>,
}

/// Shows or hides a branch of a tree.
pub(crate) struct Fold {
    pub(crate) is_open: bool,
    pub(crate) href: String,
}

/// Posts `fields` to `action`.
#[derive(Default, Template)]
#[template(path = "button.html")]
pub(crate) struct Button {
    pub(crate) label: &'static str,
    pub(crate) action: String,
    pub(crate) fields: Vec<(&'static str, String)>,
    /// The name and the label of a field to type in.
    pub(crate) typed: Option<(&'static str, &'static str)>,
    /// Asked first, unless it is empty. It names the thing, and what will be lost.
    pub(crate) question: String,
    /// Whether the browser goes where the answer leads, or stays and refreshes.
    pub(crate) leads_away: bool,
}

impl Cell {
    pub(crate) fn text(text: impl Display) -> Self {
        let text = text.to_string();
        // A table breaks a short text only between words, but a long one anywhere.
        Self { class: if text.len() > 28 { "long" } else { "" }, text, ..Self::default() }
    }

    /// Text that is not broken across lines.
    pub(crate) fn short(text: impl Display) -> Self {
        Self { class: "short", ..Self::text(text) }
    }

    pub(crate) fn number(number: impl Into<u64>) -> Self {
        Self::short(words::number(number.into()))
    }

    pub(crate) fn id(text: impl Display) -> Self {
        Self { class: "id", ..Self::text(text) }
    }

    /// Lines of a file.
    pub(crate) fn code(text: impl Display) -> Self {
        Self { class: "id lines", ..Self::text(text) }
    }

    pub(crate) fn app(id: impl Display) -> Self {
        Self::id(&id).to(format!("/cluster/app/{id}"))
    }

    pub(crate) fn named_app(app: &AppRecord) -> Self {
        Self::text(words::name_of(&app.spec.name))
            .to(format!("/cluster/app/{}", app.id))
            .note(app.id)
    }

    pub(crate) fn queue(name: &str) -> Self {
        Self::text(name).to(link("/cluster/queue", &[("name", name)]))
    }

    pub(crate) fn node(id: &str) -> Self {
        Self::text(id).to(link("/cluster/node", &[("id", id)]))
    }

    pub(crate) fn user(name: &str) -> Self {
        Self::text(name).to(link("/cluster/apps", &[("user", name)]))
    }

    /// One of YARN's states, coloured by what it means.
    pub(crate) fn state(name: &str) -> Self {
        let text = name.to_lowercase();
        let class = match text.as_str() {
            "running" | "active" => "state busy",
            "succeeded" | "in force" => "state good",
            "failed" | "lost" | "unhealthy" | "refused" => "state bad",
            "killed" | "decommissioned" | "shutdown" | "stopped" | "ended" => "state over",
            _ => "state waiting",
        };
        Self { text, class, ..Self::default() }
    }

    /// How long ago, or how far ahead.
    pub(crate) fn time(at: Millis) -> Self {
        Self {
            time: Some((at, "relative")),
            ..Self::short(words::relative(at, warpline_service::now()))
        }
    }

    /// A date and a time of day.
    pub(crate) fn moment(at: Millis) -> Self {
        Self { time: Some((at, "absolute")), ..Self::short(words::instant(at)) }
    }

    /// Both of those.
    pub(crate) fn deadline(at: Millis) -> Self {
        Self::time(at).below([Self::moment(at)])
    }

    /// `used` of `whole`, with marks for a guarantee and a maximum.
    pub(crate) fn bar(
        text: impl Display,
        used: u64,
        whole: u64,
        [guarantee, max]: [Option<u64>; 2],
    ) -> Self {
        let percent = |part: u64| (part as f64 * 100.0 / whole.max(1) as f64).min(100.0);
        let bar = Bar {
            used: percent(used),
            guarantee: guarantee.filter(|&part| part > 0).map(percent),
            max: max.map(percent),
        };
        Self { bar: Some(bar), class: "figure", ..Self::text(text) }
    }

    pub(crate) fn button(button: Button) -> Self {
        Self { button: Some(button), ..Self::default() }
    }

    /// A link that looks like a button. Of several alternatives, one is marked as that which is shown.
    pub(crate) fn tab(text: impl Display, href: impl Display, is_current: bool) -> Self {
        Self { class: "tab", is_current, ..Self::text(text).to(href) }
    }

    pub(crate) fn download(href: String) -> Self {
        Self { is_download: true, ..Self::tab("Download", href, false) }
    }

    /// Links to a path of ours, or to an address that begins with `http://` or `https://`.
    pub(crate) fn to(self, href: impl Display) -> Self {
        Self { href: href.to_string(), ..self }
    }

    pub(crate) fn note(self, note: impl Display) -> Self {
        Self { note: note.to_string(), ..self }
    }

    pub(crate) fn below(mut self, cells: impl IntoIterator<Item = Self>) -> Self {
        self.below.extend(cells);
        self
    }

    pub(crate) fn tooltip(self, tooltip: impl Display) -> Self {
        Self { tooltip: tooltip.to_string(), ..self }
    }

    pub(crate) fn in_tree(self, depth: usize, fold: Option<Fold>) -> Self {
        Self { depth: Some(depth), fold, ..self }
    }

    /// By which a refresh knows the row that begins with this cell, wherever it has gone.
    fn identity(&self) -> String {
        match (&*self.href, self.time) {
            ("", Some((at, _))) => at.to_string(),
            ("", None) => format!("{:.100}", self.text),
            (href, _) => href.into(),
        }
    }

    /// The link to the next page is the same link when that page moves, and a count when it changes.
    fn link_identity(&self) -> String {
        let is_count = self.text.starts_with(|c: char| c.is_ascii_digit());
        format!("{:.60}", if is_count { "count" } else { &self.text })
    }
}

pub(crate) struct Header {
    text: String,
    /// Sorts by this column.
    pub(crate) href: String,
    /// As `aria-sort` spells it.
    pub(crate) order: &'static str,
}

impl Header {
    pub(crate) fn new(text: impl Display) -> Self {
        Self { text: text.to_string(), href: String::new(), order: "" }
    }
}

#[derive(Default, Template)]
#[template(path = "table.html")]
pub(crate) struct Table {
    pub(crate) filters: Option<Filters>,
    pub(crate) headers: Vec<Header>,
    rows: Vec<Vec<Cell>>,
    when_empty: &'static str,
    footer: Vec<Cell>,
    /// Stays a grid on a narrow screen, where other tables become cards.
    is_grid: bool,
}

impl Table {
    pub(crate) fn new<R: Into<Vec<Cell>>>(
        headers: impl IntoIterator<Item: Display>,
        rows: impl IntoIterator<Item = R>,
        when_empty: &'static str,
    ) -> Self {
        Self {
            headers: headers.into_iter().map(Header::new).collect(),
            rows: rows.into_iter().map(Into::into).collect(),
            when_empty,
            ..Self::default()
        }
    }

    pub(crate) fn footer(mut self, cells: impl IntoIterator<Item = Cell>) -> Self {
        self.footer.extend(cells);
        self
    }

    pub(crate) fn grid(self) -> Self {
        Self { is_grid: true, ..self }
    }

    /// One that a filter has emptied stays, so that the filter can be changed.
    pub(crate) fn unless_empty(self) -> Option<Self> {
        Some(self).filter(|table| !table.rows.is_empty() || table.filters.is_some())
    }
}

/// Buttons and tabs in a row.
#[derive(Template)]
#[template(
    source = r#"<div class="controls">{% for cell in self.0 %}{{ cell|safe }}{% endfor %}</div>"#,
    ext = "html"
)]
pub(crate) struct Controls(Vec<Cell>);

impl Controls {
    pub(crate) fn of(cells: impl IntoIterator<Item = Cell>) -> Option<Self> {
        Some(Self(cells.into_iter().collect())).filter(|controls| !controls.0.is_empty())
    }
}

/// Labelled values: large, as tiles, or small.
#[derive(Template)]
#[template(path = "facts.html")]
pub(crate) struct Facts {
    class: &'static str,
    facts: Vec<(String, Cell)>,
}

impl Facts {
    pub(crate) fn new<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Cell>)>) -> Self {
        Self {
            class: "facts",
            facts: facts
                .into_iter()
                .filter_map(|(label, cell)| Some((label.into(), cell?)))
                .collect(),
        }
    }

    pub(crate) fn tiles(facts: impl IntoIterator<Item = (&'static str, Cell)>) -> Self {
        Self {
            class: "tiles",
            ..Self::new(facts.into_iter().map(|(label, cell)| (label, Some(cell))))
        }
    }
}

#[derive(Template)]
#[template(source = r#"<pre class="{{ class }}" tabindex="0">{{ text }}</pre>"#, ext = "html")]
pub(crate) struct Notice {
    class: &'static str,
    text: String,
}

impl Notice {
    pub(crate) fn plain(text: impl Display) -> Self {
        Self { class: "notice", text: text.to_string() }
    }

    pub(crate) fn trouble(text: impl Display) -> Self {
        Self { class: "notice trouble", text: text.to_string() }
    }

    /// A file or a program's output.
    pub(crate) fn listing(text: impl Display) -> Self {
        Self { class: "listing", text: text.to_string() }
    }
}
